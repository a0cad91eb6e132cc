// Package verb declares the commands that are clients of the API, and gives each call of one its connection, its
// screen and its arguments.
package verb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/internal/suggest"
)

// Verb describes a command.
type Verb struct {
	Name    string
	Aliases []string
	Summary string
	// Args is the synopsis of the arguments, such as "JOB [GROUP] COUNT" or "PATH [KEY=VALUE]...". Their number
	// is checked against it, and the shell completes those that are called JOB, NODE or ALLOC.
	Args     string
	Details  string
	Examples []string // each without the leading "agent "
	Flags    []cli.Flag
	// Exclusive lists sets of flags of which at most one may be given.
	Exclusive [][]string
	// Wraps is set if the last argument and all that follows it is another program's command line.
	Wraps bool
	// AnyNamespace is set if Run is called whether or not the chosen namespace exists: because the command needs no
	// agent, or because it knows best when to call [client.Client.CheckNamespace].
	AnyNamespace bool
	// ErrorCode is the exit code for an error, where that is not 1.
	ErrorCode int
	Run       func(context.Context, *Call) error
}

// Group returns a command of the top level that holds others, which work within a namespace. They inherit its flags
// for that and for the connection.
func Group(name, summary string, verbs ...*cli.Command) *cli.Command {
	group := ClusterGroup(name, summary, verbs...)
	group.Flags = append(group.Flags, client.NamespaceFlag())
	return group
}

// ClusterGroup is [Group] for commands that know no namespaces. They refuse -namespace, since a user who gives it
// believes that it confines what the command does.
func ClusterGroup(name, summary string, verbs ...*cli.Command) *cli.Command {
	return &cli.Command{Name: name, Usage: summary, Flags: generalFlags(), Commands: verbs}
}

// TopLevel returns the verb as a command that is in no group.
func (v Verb) TopLevel() *cli.Command {
	cmd := v.Command()
	cmd.Flags = append(cmd.Flags, generalFlags()...)
	return cmd
}

func generalFlags() []cli.Flag {
	return append(client.Flags(),
		Bool("no-color", "use no colour ($NO_COLOR)"),
		Bool("force-color", "use colour, even if the output is not a terminal"))
}

// Command returns the verb as a member of a [Group].
func (v Verb) Command() *cli.Command {
	cmd := &cli.Command{
		Name:                      v.Name,
		Aliases:                   v.Aliases,
		Usage:                     v.Summary,
		ArgsUsage:                 v.Args,
		Description:               strings.TrimSpace(v.Details + "\n\nExamples:\n  agent " + strings.Join(v.Examples, "\n  agent ")),
		Flags:                     v.Flags,
		DisableSliceFlagSeparator: true,
		ShellComplete:             v.complete,
		Action: func(ctx context.Context, cmd *cli.Command) error {
			return v.fail(v.run(ctx, cmd))
		},
		OnUsageError: func(_ context.Context, cmd *cli.Command, err error, _ bool) error {
			return v.fail(BadFlag(cmd, err))
		},
	}
	if v.Wraps {
		cmd.StopOnNthArg = new(len(strings.Fields(v.Args)))
	}
	return cmd
}

func (v Verb) run(ctx context.Context, cmd *cli.Command) error {
	if err := cmp.Or(v.checkArgs(cmd), v.checkFlags(cmd)); err != nil {
		return Misuse(cmd, err)
	}
	call, err := newCall(cmd)
	if err != nil {
		return err
	}
	defer call.API.Close()
	if cmd.Value("namespace") != nil && !v.AnyNamespace {
		err = call.API.CheckNamespace(ctx)
	}
	if err == nil {
		err = v.Run(ctx, call)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err() // whatever broke, the user's Ctrl-C broke it
	}
	return cmp.Or(call.API.Explain(err), call.Out.Err())
}

func (v Verb) fail(err error) error {
	if _, decided := errors.AsType[ExitError](err); err == nil || decided || v.ErrorCode == 0 {
		return err
	}
	return ExitError{Code: v.ErrorCode, Err: err}
}

func (v Verb) checkArgs(cmd *cli.Command) error {
	words, given := strings.Fields(v.Args), cmd.Args().Slice()
	var needed []string
	for _, word := range words {
		if !strings.HasPrefix(word, "[") {
			needed = append(needed, strings.TrimSuffix(word, "..."))
		}
	}
	switch {
	case len(given) < len(needed):
		return fmt.Errorf("missing %s", strings.Join(needed[len(given):], " and "))
	case len(given) > len(words) && !strings.HasSuffix(v.Args, "..."):
		return fmt.Errorf("unexpected argument %q", given[len(words)])
	default:
		return nil
	}
}

func (v Verb) checkFlags(cmd *cli.Command) error {
	for _, set := range v.Exclusive {
		given := givenOf(cmd, set)
		if len(given) > 1 {
			return fmt.Errorf("%s cannot be used together", strings.Join(given, " and "))
		}
	}
	return nil
}

// givenOf returns those of some flags that the user has given, as they are written.
func givenOf(cmd *cli.Command, flags []string) (given []string) {
	for _, name := range flags {
		if cmd.IsSet(name) && cmd.Value(name) != false {
			given = append(given, "-"+name)
		}
	}
	return given
}

// ExitError ends the program with an exit code of the command's choosing.
type ExitError struct {
	Code int
	Err  error // nil if there is nothing more to say
}

// Error returns the message, which may be empty.
func (e ExitError) Error() string {
	if e.Err == nil {
		return ""
	}
	return e.Err.Error()
}

// Unwrap returns the cause.
func (e ExitError) Unwrap() error { return e.Err }

// Exit ends a command with a code, after it has said all that there is to say.
func Exit(code int) error {
	if code == 0 {
		return nil
	}
	return ExitError{Code: code}
}

// Misuse adds to an error how the command is called.
func Misuse(cmd *cli.Command, err error) error {
	synopsis := strings.TrimSpace(cmd.FullName() + " [options] " + cmd.ArgsUsage)
	return fmt.Errorf("%w\n  Usage: %s\n  Help:  %s -help", err, synopsis, cmd.FullName())
}

// BadFlag is [Misuse] for an error in parsing flags. For an unknown flag, it suggests the nearest.
func BadFlag(cmd *cli.Command, err error) error {
	if typed, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: "); unknown {
		var known []string
		for _, flag := range append(cmd.VisibleFlags(), cmd.VisiblePersistentFlags()...) {
			known = append(known, "-"+flag.Names()[0])
		}
		err = fmt.Errorf("there is no option %s%s", typed, suggest.Hint(typed, slices.Values(known)))
	}
	return Misuse(cmd, err)
}
