package app

import (
	"context"
	"runtime"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/verb"
	"caravan/version"
)

func versionCommand() *cli.Command {
	return verb.Verb{
		Name: "version", Summary: "Print this binary's version and commit",
		Examples: []string{"version"},
		Flags:    []cli.Flag{verb.Bool("json", "print JSON")},
		Run: func(_ context.Context, c *verb.Call) error {
			build := version.Current()
			return c.Show(build, func() {
				c.Out.Printf("Caravan %s, built with %s for %s/%s\n", build, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			})
		},
	}.Command()
}
