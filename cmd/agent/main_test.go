package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"caravan/internal/text/texttest"
)

// patience bounds every wait for a line of output. Only a failing test spends it.
const patience = time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"agent": main}) }

// TestScripts drives the real program, most scripts against a real cluster of their own.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// A script must never fall back on the default address, where a real agent may listen.
			env.Setenv("NOMAD_ADDR", "unix://"+filepath.Join(env.WorkDir, "absent.sock"))
			// Under the race detector, every process would otherwise linger for a second.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[environ{}] = env.Vars
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster": cluster, "await": await, "exits": exits, "capture": capture, "save": save,
		},
	})
}

// environ is the key of a script's first environment.
type environ struct{}

// cluster runs "agent dev" with the given arguments until the script ends, and points NOMAD_ADDR at it.
func cluster(ts *testscript.TestScript, _ bool, args []string) {
	match, stop := runUntil(ts, regexp.MustCompile(`NOMAD_ADDR=(unix://\S+)`), append([]string{"dev"}, args...))
	ts.Defer(stop)
	ts.Setenv("NOMAD_ADDR", match[1])
}

// await runs a command that goes on printing, such as "status -watch", until its output matches a pattern.
func await(ts *testscript.TestScript, _ bool, args []string) {
	_, stop := runUntil(ts, regexp.MustCompile("(?m)"+args[0]), args[1:])
	stop()
}

func runUntil(ts *testscript.TestScript, pattern *regexp.Regexp, args []string) (match []string, stop func()) {
	ctx, interrupt := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "agent", args...)
	cmd.Dir, cmd.Env = ts.MkAbs("."), append(ts.Value(environ{}).([]string), "NOMAD_ADDR="+ts.Getenv("NOMAD_ADDR"))
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, patience
	output, err := cmd.StdoutPipe()
	ts.Check(err)
	cmd.Stderr = cmd.Stdout
	ts.Check(cmd.Start())
	defer time.AfterFunc(patience, interrupt).Stop()

	var seen strings.Builder
	for lines := bufio.NewScanner(output); match == nil && lines.Scan(); {
		seen.WriteString(lines.Text() + "\n")
		match = pattern.FindStringSubmatch(seen.String())
	}
	go io.Copy(io.Discard, output) //nolint:errcheck // it only keeps the pipe from filling
	stop = func() {
		interrupt()
		_ = cmd.Wait() // it was interrupted
	}
	if match == nil {
		stop()
		ts.Fatalf("agent %s never printed %q, but:\n%s", strings.Join(args, " "), pattern, &seen)
	}
	return match, stop
}

// exits runs the program, and demands an exact exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// capture sets a variable to the first group of a pattern in the latest standard output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %q in the standard output", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// save writes a file again in each form that an editor may give it, as FILE.bom and so on.
func save(ts *testscript.TestScript, _ bool, args []string) {
	clean := ts.ReadFile(args[0])
	forms := texttest.Saved(clean)
	for suffix, file := range map[string][]byte{
		"bom": forms["BOM"], "crlf": forms["CRLF"], "utf16": forms["UTF-16LE and CRLF"], "latin1": texttest.Latin1(clean),
	} {
		ts.Check(os.WriteFile(ts.MkAbs(args[0]+"."+suffix), file, 0o600))
	}
}
