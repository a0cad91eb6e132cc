// Package systemd tests Caravan as it is really run: installed on Debian machines, under their own systemd.
//
// The machines are containers of systemd-nspawn. The tests that need cgroup controllers use QEMU, and take some
// minutes, so they run only when asked for:
//
//	CARAVAN_TEST_KERNEL=PATH/vmlinuz go test ./e2e/systemd -run VM -vm
package systemd
