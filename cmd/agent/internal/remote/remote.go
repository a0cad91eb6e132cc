// Package remote joins the user's terminal to a command that runs inside a task.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// Flags adds to a command's own flags those that [Run] honours.
func Flags(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		&cli.BoolFlag{Name: "i", Value: true, Usage: "pass on the standard input (the default; -i=false for none)"},
		verb.Bool("t", "give the command a terminal (the default if this is one; -t=false for none)"),
		verb.String("e", `the character that, at the start of a line and before ".", hangs up: "~" unless given, or "none"`))
}

// Session is what Nomad's client needs to run a command.
type Session struct {
	Alloc          *nomad.Allocation
	TTY            bool
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Sizes          <-chan nomad.TerminalSize
}

// Run prepares the user's terminal, calls exec, and passes on the exit code that it returns.
func Run(ctx context.Context, c *verb.Call, alloc *wire.Alloc, exec func(Session) (int, error)) error {
	fd, fromTerminal := screen.Terminal(c.Reader)
	typed := fromTerminal && c.Bool("i")
	escape := cmp.Or(c.String("e"), "~")
	s := Session{
		// Given a NodeID, Nomad's client would dial that node itself. The agent answers for any node.
		Alloc: &nomad.Allocation{ID: alloc.ID, TaskGroup: alloc.TaskGroup},
		TTY:   c.Bool("t") || !c.IsSet("t") && typed && c.OnTerminal(),
		Stdin: c.Reader, Stdout: c.Out, Stderr: c.Err,
	}
	switch {
	case escape != "none" && len(escape) != 1:
		return c.Misusef(`-e is one character or "none", not %q`, escape)
	case s.TTY && !typed:
		return c.Misusef("-t needs a terminal as the standard input")
	case !c.Bool("i"):
		s.Stdin = strings.NewReader("")
	case s.TTY:
		before, err := term.MakeRaw(fd)
		if err != nil {
			return fmt.Errorf("taking over the terminal: %w", err)
		}
		defer term.Restore(fd, before) //nolint:errcheck // it fails only if the terminal has gone
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s.Sizes = sizes(ctx, fd)
		if escape != "none" {
			s.Stdin = newEscapeReader(s.Stdin, escape[0])
		}
	}
	code, err := exec(s)
	if errors.Is(err, errHungUp) {
		return errHungUp
	}
	return cmp.Or(err, verb.Exit(code))
}

// sizes sends the terminal's size, now and whenever it changes.
func sizes(ctx context.Context, fd int) <-chan nomad.TerminalSize {
	resized, out := make(chan os.Signal, 1), make(chan nomad.TerminalSize)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(resized)
		for {
			width, height, err := term.GetSize(fd)
			if err != nil {
				return
			}
			select {
			case out <- nomad.TerminalSize{Width: width, Height: height}:
			case <-ctx.Done():
				return
			}
			select {
			case <-resized:
			case <-ctx.Done():
				return
			}
		}
	}()
	return out
}
