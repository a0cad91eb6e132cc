// Package rig gives tests the real parts that they run against.
package rig

import (
	"os"
	"os/exec"
	"testing"
)

// Missing skips a test for want of something. In CI, where everything must be there, it fails the test.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("needs %s", what)
	}
	tb.Skipf("needs %s", what)
}

// NeedRoot goes on only as root.
func NeedRoot(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Missing(tb, "root")
	}
}

// NeedProgram returns the path of a program, and goes on only if there is one.
func NeedProgram(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, name+" on the PATH")
	}
	return path
}

// Slow skips a test under -short.
func Slow(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("slow")
	}
}
