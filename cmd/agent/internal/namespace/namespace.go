// Package namespace holds the commands of "agent namespace".
package namespace

import (
	"context"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
)

// Command returns "agent namespace".
func Command() *cli.Command {
	return verb.ClusterGroup("namespace", "Keep the names of jobs, services and variables apart",
		verb.Verb{
			Name: "list", Summary: "List the namespaces",
			Examples: []string{"namespace list"},
			Flags:    verb.Reads(),
			Run:      list,
		}.Command(),
		verb.Verb{
			Name: "apply", Args: "NAME|FILE", Summary: "Make a namespace, or change its description and meta",
			Details:  `A FILE, in HCL or JSON, has a dot or a slash in its name; "-" reads the standard input.`,
			Examples: []string{`namespace apply -description "Trials before release" staging`, "namespace apply staging.hcl"},
			Flags: []cli.Flag{
				verb.String("description", "say what it is for"),
				verb.Bool("json", "read the argument as a file in JSON"),
			},
			Run: apply,
		}.Command(),
		verb.Verb{
			Name: "delete", Args: "NAME", Summary: "Delete a namespace that has no variables, and only dead jobs",
			Examples: []string{"namespace delete staging"},
			Run:      remove,
		}.Command())
}

func list(ctx context.Context, c *verb.Call) error {
	namespaces, _, err := c.API.Namespaces().List(client.Query(ctx))
	if err != nil {
		return err
	}
	return c.Show(namespaces, func() {
		table := c.Out.Table("Name", "Description")
		for _, n := range namespaces {
			table.Row(n.Name, n.Description)
		}
		table.PrintOr("No namespaces")
	})
}

// spec is a namespace in a file. The agent refuses what else Nomad's can have.
type spec struct {
	nomad.Namespace

	Name        string `hcl:"name"`
	Description string `hcl:"description,optional"`
	MetaBlock   *struct {
		Meta map[string]string `hcl:",remain"`
	} `hcl:"meta,block" json:"-"`
}

func fromFile(ctx context.Context, c *verb.Call) (*nomad.Namespace, error) {
	syntax := verb.EitherSyntax
	if c.Bool("json") {
		syntax = verb.JSON
	}
	file, err := verb.ReadSpec[spec](ctx, c, c.Arg(0), syntax)
	if err != nil {
		return nil, err
	}
	namespace := &file.Namespace
	namespace.Name, namespace.Description = file.Name, file.Description
	if file.MetaBlock != nil {
		namespace.Meta = file.MetaBlock.Meta
	}
	return namespace, nil
}

// named returns the namespace that the argument names as it is now, so that what the flags do not mention is kept.
func named(ctx context.Context, c *verb.Call) (*nomad.Namespace, error) {
	namespace, err := client.Of(c.API.Namespaces().Info, client.InPath(c.Arg(0))).Get(ctx)
	if client.IsNotFound(err) {
		return &nomad.Namespace{Name: c.Arg(0)}, nil
	}
	return namespace, err
}

func apply(ctx context.Context, c *verb.Call) error {
	read := named
	if c.Bool("json") || c.Arg(0) == "-" || strings.ContainsAny(c.Arg(0), "./") {
		read = fromFile
	}
	wanted, err := read(ctx, c)
	if err != nil {
		return err
	}
	if c.IsSet("description") {
		wanted.Description = c.String("description")
	}
	if _, err := c.API.Namespaces().Register(wanted, client.Write(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Namespace %q is applied\n", wanted.Name)
	return nil
}

func remove(ctx context.Context, c *verb.Call) error {
	if _, err := c.API.Namespaces().Delete(client.InPath(c.Arg(0)), client.Write(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Namespace %q is deleted\n", c.Arg(0))
	return nil
}
