package variable

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func shareCommand() *cli.Command {
	return verb.Verb{
		Name: "share", Args: "PREFIX", Summary: "Let jobs read the variables at a path and under it",
		Details:  `The job need not exist yet. A share is with the job's ID, so it also holds for a later job of that name.`,
		Examples: []string{"var share -job web shop/db", "var share -job web -job worker vault/kv/shop"},
		Flags:    []cli.Flag{verb.Strings("job", "the ID of a job in the same namespace")},
		// A job's first submission is what makes its namespace, and the share may come before that.
		AnyNamespace: true,
		Run: func(ctx context.Context, c *verb.Call) error {
			return eachShare(c, "Job %q may read %s and what is under it\n", func(path string) error {
				_, err := c.API.Raw().Write(path, nil, nil, client.Write(ctx))
				return err
			})
		},
	}.Command()
}

func unshareCommand() *cli.Command {
	return verb.Verb{
		Name: "unshare", Args: "PREFIX", Summary: "Take a share back",
		Details:      `A task that runs keeps what it has read, and sees no later change. So change the values too, if they must not be known.`,
		Examples:     []string{"var unshare -job web shop/db"},
		Flags:        []cli.Flag{verb.Strings("job", "the ID of a job that has the share")},
		AnyNamespace: true,
		Run: func(ctx context.Context, c *verb.Call) error {
			return eachShare(c, "Job %q no longer has the share of %s\n", func(path string) error {
				_, err := c.API.Raw().Delete(path, nil, client.Write(ctx))
				return err
			})
		},
	}.Command()
}

// eachShare sends a request for each job that the command names, and prints the news of each.
func eachShare(c *verb.Call, news string, send func(path string) error) error {
	jobs, prefix := c.StringSlice("job"), strings.Trim(c.Arg(0), "/")
	switch {
	case len(jobs) == 0:
		return c.Misusef("name a job with -job")
	case prefix == "":
		return c.Misusef("the prefix is a variable's path, or the first segments of one")
	}
	for _, job := range jobs {
		if err := send(wire.Path(wire.SharePath, prefix) + "?job=" + url.QueryEscape(job)); err != nil {
			return err
		}
		c.Out.Printf(news, job, prefix)
	}
	return nil
}

func sharesCommand() *cli.Command {
	return verb.Verb{
		Name: "shares", Summary: "List which jobs may read which variables beyond their own",
		Examples:     []string{"var shares", "var shares -job web"},
		Flags:        verb.Reads(verb.String("job", "list only this job's")),
		AnyNamespace: true,
		Run:          listShares,
	}.Command()
}

func listShares(ctx context.Context, c *verb.Call) error {
	all, err := client.At[[]wire.Share](c.API, wire.SharesPath).Get(ctx)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(s wire.Share) bool { return c.IsSet("job") && s.Job != c.String("job") })
	return c.Show(all, func() {
		table := c.Out.Table("Prefix", "Job", "Namespace", "Created")
		for _, s := range all {
			table.Row(s.Prefix, s.Job, view.Namespace(c, s.Namespace), screen.When(s.Created))
		}
		table.PrintOr("No shares")
	})
}
