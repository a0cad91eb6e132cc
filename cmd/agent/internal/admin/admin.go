// Package admin holds the commands that look after the cluster itself: its tokens, backups, garbage and dashboard.
package admin

import (
	"context"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// UICommand returns "agent ui".
func UICommand() *cli.Command {
	return verb.Verb{
		Name: "ui", Summary: "Print a link that opens the dashboard, once",
		Examples: []string{"ui"},
		Flags: verb.Reads(
			verb.Bool("show-url", "print the link, as is done anyway"),
			verb.Bool("authenticate", "have the link sign in, as is done anyway")),
		Run: func(ctx context.Context, c *verb.Call) error {
			link, err := client.Put[wire.SignIn](ctx, c.API, wire.SignInPath, struct{}{})
			if err != nil {
				return err
			}
			return c.Show(link, func() {
				c.Out.Printf("%s\n", link.URL)
				c.Err.Printf("The link works once, and expires %s.\n", screen.Ago(link.Expires))
			})
		},
	}.TopLevel()
}
