// Package namespace holds the commands of "agent namespace".
package namespace

import (
	"context"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
)

// Command returns "agent namespace".
func Command() *cli.Command {
	return verb.Group("namespace", "Keep the names of jobs, services and variables apart",
		verb.Verb{
			Name: "list", Summary: "List the namespaces",
			Examples: []string{"namespace list"},
			Flags:    verb.Reads(),
			Run:      list,
		}.Command(),
		verb.Verb{
			Name: "apply", Args: "NAME", Summary: "Make a namespace, or change its description",
			Examples: []string{`namespace apply -description "Trials before release" staging`},
			Flags:    []cli.Flag{verb.String("description", "say what it is for")},
			Run:      apply,
		}.Command(),
		verb.Verb{
			Name: "delete", Args: "NAME", Summary: "Delete a namespace that is empty",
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

func apply(ctx context.Context, c *verb.Call) error {
	namespaces, _, err := c.API.Namespaces().List(client.Query(ctx))
	if err != nil {
		return err
	}
	wanted := &nomad.Namespace{Name: c.Arg(0)}
	for _, existing := range namespaces {
		if existing.Name == wanted.Name {
			wanted = existing // so that what the flags do not mention is kept
		}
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
