// Package harness runs the real binary for tests: agents as processes, and the command line against them.
//
// A [Loopback] cluster needs no root. In a cluster of [Hosts], each node is on a machine of its own, which can lose
// its power or its network. A package that uses either calls [Main] from its TestMain.
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// binaryVariable names the binary under test. If it is set beforehand, none is built.
const binaryVariable = "CARAVAN_TEST_AGENT"

// Main builds the binary as it is released, runs the tests, and returns their exit code.
func Main(m *testing.M) int {
	if os.Getenv(binaryVariable) != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "e2e-binary")
	if err == nil {
		defer os.RemoveAll(dir)
		err = build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot build the agent:", err)
		return 1
	}
	return m.Run()
}

func build(dir string) error {
	binary := filepath.Join(dir, "agent")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "caravan/cmd/agent")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := cmd.Run(); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o755); err != nil { // tasks of any user may run it
		return err
	}
	return os.Setenv(binaryVariable, binary)
}

// Binary returns the path of the binary under test.
func Binary(tb testing.TB) string {
	tb.Helper()
	binary := os.Getenv(binaryVariable)
	if binary == "" {
		tb.Fatal("TestMain must call harness.Main")
	}
	// go test reuses a result until something that the test opened has changed. So open the binary's sources.
	_ = filepath.WalkDir(Root(tb), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return binary
}

// Root returns the folder that holds go.mod.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	for err == nil && dir != "/" {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	tb.Fatal("the test is not running inside the module")
	return ""
}

// environment returns this process's environment, without what could lead a child to a real cluster.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "NOMAD_") })
}
