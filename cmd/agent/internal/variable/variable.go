// Package variable holds the commands of "agent var".
package variable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/internal/suggest"
)

// Command returns "agent var".
func Command() *cli.Command {
	return verb.Group("var", "Keep secrets and settings for templates",
		putCommand(),
		patchCommand(),
		verb.Verb{
			Name: "get", Args: "PATH", Summary: "Print a variable",
			Examples:  []string{"var get nomad/jobs/web", "var get -item password nomad/jobs/web"},
			Flags:     outputFlags("table on a terminal, else json; or hcl, go-template, none", verb.String("item", "print only the value of this key")),
			Exclusive: [][]string{{"item", "out", "json"}, {"item", "template", "json"}},
			Run:       get,
		}.Command(),
		verb.Verb{
			Name: "list", Args: "[PREFIX]", Summary: "List the variables, without their values",
			Examples:  []string{"var list nomad/jobs"},
			Flags:     verb.Paged(outputFlags("table on a terminal, else json; or terse, go-template")...),
			Exclusive: [][]string{{"out", "json"}, {"template", "json"}},
			Run:       list,
		}.Command(),
		verb.Verb{
			Name: "purge", Args: "PATH", Summary: "Delete a variable",
			Examples: []string{"var purge nomad/jobs/web"},
			Flags:    []cli.Flag{verb.Number("check-index", "delete it only if it is still at this index")},
			Run:      purge,
		}.Command(),
		shareCommand(), unshareCommand(), sharesCommand())
}

func get(ctx context.Context, c *verb.Call) error {
	format, err := formatOf(c, table, hclText, none)
	if err != nil {
		return err
	}
	v, _, err := c.API.Variables().Peek(client.InPath(c.Arg(0)), client.Query(ctx))
	switch {
	case err != nil:
		return err
	case v == nil:
		return notFound(ctx, c)
	case !c.IsSet("item"):
		return format.printVariable(c, v)
	}
	if err := client.CheckName("item", c.String("item"), screen.Keys(v.Items)); err != nil {
		return err
	}
	c.Content(v.Items[c.String("item")])
	return nil
}

func notFound(ctx context.Context, c *verb.Call) error {
	all, _, _ := c.API.Variables().List(client.Query(ctx)) // without the list there is just no suggestion
	var paths []string
	for _, v := range all {
		paths = append(paths, v.Path)
	}
	return fmt.Errorf("there is no variable %q%s", c.Arg(0), suggest.Hint(c.Arg(0), slices.Values(paths)))
}

func list(ctx context.Context, c *verb.Call) error {
	format, err := formatOf(c, table, terse)
	if err != nil {
		return err
	}
	all, err := verb.List(ctx, c, client.Of(c.API.Variables().PrefixList, strings.TrimPrefix(c.Arg(0), "/")))
	if err != nil {
		return err
	}
	switch format {
	case table:
		rows := c.Out.Table("Path", "Namespace", "Modified")
		for _, v := range all {
			rows.Row(v.Path, view.Namespace(c, v.Namespace), screen.When(view.Time(v.ModifyTime)))
		}
		rows.PrintOr("No variables")
		return nil
	case terse:
		for _, v := range all {
			c.Out.Printf("%s\n", v.Path)
		}
		return nil
	default:
		return format.printData(c, all)
	}
}

func purge(ctx context.Context, c *verb.Call) (err error) {
	path := client.InPath(c.Arg(0))
	if c.IsSet("check-index") {
		_, err = c.API.Variables().CheckedDelete(path, c.Uint64("check-index"), client.Write(ctx))
	} else {
		_, err = c.API.Variables().Delete(path, client.Write(ctx))
	}
	if err != nil {
		return explainConflict(c.Arg(0), err)
	}
	c.Out.Printf("Variable %q is purged\n", c.Arg(0))
	return nil
}

// explainConflict rewords the failure of a check-and-set. Other errors pass unchanged.
func explainConflict(path string, err error) error {
	conflict, ok := errors.AsType[nomad.ErrCASConflict](err)
	switch {
	case !ok:
		return err
	case conflict.Conflict.ModifyIndex == 0:
		return fmt.Errorf("variable %q does not exist, so it is not at index %d", path, conflict.CheckIndex)
	case conflict.CheckIndex == 0:
		return fmt.Errorf("variable %q exists already: to replace all its items, pass -force or -check-index %d; \"var patch\" changes some", path, conflict.Conflict.ModifyIndex)
	default:
		return fmt.Errorf("variable %q has changed: it is at index %d, not %d", path, conflict.Conflict.ModifyIndex, conflict.CheckIndex)
	}
}
