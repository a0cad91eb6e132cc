package variable

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// patchTries is how often a patch is made again because someone else has written the variable meanwhile.
const patchTries = 50

func patchCommand() *cli.Command {
	return verb.Verb{
		Name: "patch", Args: "PATH [KEY=VALUE]...", Summary: "Set or remove some items of a variable, and keep the others",
		Details:  `A VALUE of @FILE or "-" is read from there, as for "var put". Patches that are made at the same time all take effect.`,
		Examples: []string{"var patch nomad/jobs/web password=@secret.txt", "var patch -remove debug nomad/jobs/web"},
		Flags: []cli.Flag{
			verb.Strings("remove", "the key of an item to remove"),
			verb.Number("check-index", "write only if the variable is still at this index"),
		},
		Run: patch,
	}.Command()
}

func patch(ctx context.Context, c *verb.Call) error {
	path := strings.Trim(c.Arg(0), "/")
	if err := checkPath(c, path); err != nil {
		return err
	}
	items, err := itemsOf(ctx, c, c.Args().Tail())
	if err != nil {
		return err
	}
	if len(items) == 0 && !c.IsSet("remove") {
		return c.Misusef("give a KEY=VALUE to set, or -remove KEY")
	}
	written, err := patchOnce(ctx, c, path, items)
	for tries := 1; isConflict(err) && !c.IsSet("check-index") && tries < patchTries; tries++ {
		written, err = patchOnce(ctx, c, path, items)
	}
	if err != nil {
		return explainConflict(path, err)
	}
	c.Out.Printf("Variable %q is patched%s, at index %d\n", written.Path, view.InNamespace(written.Namespace), written.ModifyIndex)
	return nil
}

func isConflict(err error) bool { return errors.As(err, new(nomad.ErrCASConflict)) }

// patchOnce writes only if nobody else has since it read, or it would put their items back as they were.
func patchOnce(ctx context.Context, c *verb.Call, path string, items map[string]string) (*nomad.Variable, error) {
	v, _, err := c.API.Variables().Peek(path, client.Query(ctx))
	switch {
	case err != nil:
		return nil, err
	case v == nil:
		return nil, fmt.Errorf(`%w; "var put" makes a new one`, notFound(ctx, c))
	case c.IsSet("check-index"):
		v.ModifyIndex = c.Uint64("check-index")
	}
	for _, key := range c.StringSlice("remove") {
		if err := client.CheckName("item", key, screen.Keys(v.Items)); err != nil {
			return nil, err
		}
		delete(v.Items, key)
	}
	maps.Copy(v.Items, items)
	if len(v.Items) == 0 {
		return nil, fmt.Errorf(`variable %q would have no item left: delete it with "var purge"`, path)
	}
	written, _, err := c.API.Variables().CheckedUpdate(v, client.Write(ctx))
	return written, err
}
