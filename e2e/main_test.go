// Package e2e_test drives the real binary through its command line, as its users do.
package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"caravan/e2e/harness"
	"caravan/internal/lab"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores. -parallel still overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	if database := os.Getenv(databaseVariable); database != "" {
		runReplica(database)
	}
	os.Exit(harness.Main(m))
}

// noRestarts is HCL for a group whose first failure ends its alloc.
const noRestarts = "restart {\nattempts = 0\nmode = \"fail\"\n}\n"

// logStart is the start of a script that leaves a line in the file "starts".
const logStart = `echo "$NOMAD_ALLOC_ID" >> $OUT/starts; `

// awaitFile returns a command that waits for the test to call touch.
func awaitFile(name string) string { return "until [ -e $OUT/" + name + " ]; do sleep 0.1; done; " }

func touch(c *harness.Cluster, name string) { c.Write(filepath.Join("out", name), "") }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	harness.Must(t, harness.Contains(text, parts...))
}

// expectRefusal checks that a command failed with one line that has all the parts.
func expectRefusal(t *testing.T, result harness.Result, parts ...string) {
	t.Helper()
	if result.Code <= 0 || strings.Count(result.Stderr, "\n") != 1 {
		t.Fatalf("want a failure with one line of error, got:\n%s", result)
	}
	expectText(t, result.Stderr, parts...)
}

// awaitOutput runs a command until what it prints has all the parts, whatever its exit code.
func awaitOutput(t *testing.T, n *harness.Node, command string, parts ...string) {
	t.Helper()
	harness.Until(t, "`agent "+command+"` on "+n.Name, func() error {
		return harness.Contains(n.Try(strings.Fields(command)...).String(), parts...)
	})
}

func awaitLines(t *testing.T, c *harness.Cluster, name string, count int) []string {
	t.Helper()
	harness.Until(t, fmt.Sprintf("%d lines in %s", count, name), func() error { return harness.Equal(len(c.Lines(name)), count) })
	return c.Lines(name)
}

// awaitIdle waits until a job's processes are exactly count that have reached harness.Idle, and returns them.
func awaitIdle(t *testing.T, c *harness.Cluster, job string, count int) (tasks []lab.Process) {
	t.Helper()
	harness.Until(t, fmt.Sprintf("%d processes of %s", count, job), func() error {
		tasks = c.Tasks(job)
		if slices.ContainsFunc(tasks, func(p lab.Process) bool { return !slices.Contains(p.Args(), "7200") }) {
			return fmt.Errorf("not all of %v are idle", tasks)
		}
		return harness.Equal(len(tasks), count)
	})
	return tasks
}

func expectSameTasks(t *testing.T, c *harness.Cluster, job string, before []lab.Process) {
	t.Helper()
	if now := c.Tasks(job); !slices.Equal(now, before) {
		t.Fatalf("the processes of %s were %v, and are %v", job, before, now)
	}
}

// allocs is what `agent job allocs` lists.
func allocs(t *testing.T, n *harness.Node, job string) harness.Allocs {
	t.Helper()
	all, err := harness.JSON[harness.Allocs](n, "job", "allocs", "-all", job)
	harness.Must(t, err)
	return all
}

// reconcile has the job's steward look at it once more, so that whatever it still means to do has been decided.
func reconcile(n *harness.Node, job string) { n.Run("job", "eval", job) }
