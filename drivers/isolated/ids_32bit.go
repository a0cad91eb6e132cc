//go:build arm || 386

package isolated

import "golang.org/x/sys/unix"

// Here the calls with the plain names take IDs of 16 bits, and would make root of user 65536.
const sysSetgroups, sysSetgid, sysSetuid = unix.SYS_SETGROUPS32, unix.SYS_SETGID32, unix.SYS_SETUID32
