// Package app assembles the commands into one program, and turns their errors into messages and exit codes.
package app

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/urfave/cli/v3"

	"caravan/agent"
	"caravan/cmd/agent/internal/admin"
	"caravan/cmd/agent/internal/alloc"
	"caravan/cmd/agent/internal/daemon"
	"caravan/cmd/agent/internal/install"
	"caravan/cmd/agent/internal/job"
	"caravan/cmd/agent/internal/namespace"
	"caravan/cmd/agent/internal/node"
	"caravan/cmd/agent/internal/rollout"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/service"
	"caravan/cmd/agent/internal/status"
	"caravan/cmd/agent/internal/variable"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/volume"
	"caravan/drivers/plugin"
	"caravan/version"
)

// exitInterrupted is what a shell reports for a program that Ctrl-C has killed.
const exitInterrupted = 130

// Run runs the program with the arguments of its process, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) > 1 && args[1] == plugin.Verb {
		return report(ctx, screen.New(stderr, false), agent.ServePlugin())
	}
	root := newRoot(allCommands())
	root.Reader, root.Writer, root.ErrWriter = stdin, stdout, stderr
	err := root.Run(ctx, args)
	return report(ctx, screen.New(stderr, screen.WantsColour(stderr)), err)
}

func report(ctx context.Context, stderr *screen.Screen, err error) int {
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return exitInterrupted
	case err.Error() != "":
		stderr.Printf("%s %s\n", screen.Red.Paint("Error:"), screen.Prose(err.Error()))
	}
	// Not cli.ExitCoder, which the error of any child process would pass for.
	if exit, ok := errors.AsType[verb.ExitError](err); ok {
		return exit.Code
	}
	return 1
}

func allCommands() []*cli.Command {
	return slices.Concat(
		section("See", status.Command(), status.ProblemCommand(), admin.UICommand()),
		section("Run work", job.Command(), alloc.Command(), rollout.DeploymentCommand(), rollout.EvalCommand(),
			service.Command(), variable.Command(), volume.Command(), namespace.Command()),
		section("Look after the cluster", node.Command(), admin.AlertCommand(), admin.TokenCommand(), admin.SnapshotCommand(),
			admin.GCCommand(), admin.SystemCommand(), admin.OperatorCommand()),
		section("Run a node", append(install.Commands(), daemon.Commands()...)...),
		section(aboutSection, versionCommand()),
	)
}

func newRoot(commands []*cli.Command) *cli.Command {
	root := &cli.Command{
		Name:                            "agent",
		Usage:                           "Caravan runs Nomad job files on a cluster that has no servers.",
		Version:                         version.Current().String(),
		Commands:                        commands,
		ConfigureShellCompletionCommand: describeCompletion,
		ExitErrHandler:                  func(context.Context, *cli.Command, error) {}, // Run reports, and only main exits
	}
	addHelp(root)
	return root
}
