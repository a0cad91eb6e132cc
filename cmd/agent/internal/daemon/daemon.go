// Package daemon has the commands that run nodes, rather than talk to one.
package daemon

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"caravan/agent/config"
	"caravan/cluster"
	"caravan/cmd/agent/internal/verb"
)

// Commands returns the commands.
func Commands() []*cli.Command {
	return []*cli.Command{startCommand(), devCommand(), keygenCommand(), configCommand(), helloCommand()}
}

// atMost refuses the arguments that a command has no use for. Else "agent start n2.hcl" would start the node of
// the default config.
func atMost(arguments int) cli.BeforeFunc {
	return func(ctx context.Context, cmd *cli.Command) (context.Context, error) {
		if cmd.NArg() > arguments {
			return ctx, verb.Misuse(cmd, fmt.Errorf("unexpected argument %q", cmd.Args().Get(arguments)))
		}
		return ctx, nil
	}
}

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Value: config.DefaultPath, TakesFile: true, Usage: "the node's configuration file"}
}

func keygenCommand() *cli.Command {
	return &cli.Command{
		Name:        "keygen",
		Usage:       "Print a new cluster key",
		Description: "Every node of a cluster needs the same key, and whoever has it is root on all of them.\n\nExamples:\n  agent keygen > cluster.key",
		Before:      atMost(0),
		Action: func(_ context.Context, cmd *cli.Command) error {
			_, err := fmt.Fprintln(cmd.Root().Writer, cluster.NewKey())
			return err
		},
	}
}

func configCommand() *cli.Command {
	const example = "Examples:\n  agent config validate /etc/caravan/agent.hcl"
	return &cli.Command{
		Name: "config", Usage: "Check a node's configuration", Description: example,
		Commands: []*cli.Command{{
			Name: "validate", Usage: "Check a configuration file and its key file", ArgsUsage: "[FILE]", Description: example,
			Flags:  []cli.Flag{configFlag()},
			Before: atMost(1),
			Action: func(_ context.Context, cmd *cli.Command) error {
				path := cmp.Or(cmd.Args().First(), cmd.String("config"))
				cfg, err := config.Load(path)
				if err != nil {
					return err
				}
				if _, err := cfg.LoadKeyring(); err != nil {
					return err
				}
				_, err = fmt.Fprintf(cmd.Root().Writer, "%s is valid.\n", path)
				return err
			},
		}},
	}
}
