// Package volume holds the commands of "agent volume", which deal with all data that the cluster knows of.
package volume

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/model"
)

// Command returns "agent volume".
func Command() *cli.Command {
	return verb.Group("volume", "Make volumes, and list, back up and delete any data",
		createCommand(), statusCommand(), exportCommand(), importCommand(), deleteCommand())
}

// namingData says what the argument DATA of a command may be.
const namingData = "DATA is a name as `agent volume status` lists it, or at least 8 characters of a volume's or a copy's ID."

// shortestID is how much of an ID must be given. It is as much as lists show.
const shortestID = 8

// typeFlag returns the flag that Nomad's commands need to tell a host volume from one of CSI.
func typeFlag() cli.Flag {
	return &cli.StringFlag{Name: "type", Usage: `"host", which every volume is`, Validator: checkType}
}

func checkType(kind string) error {
	if kind != "host" {
		return fmt.Errorf(`the type of a volume must be "host", not %q: Caravan has no CSI`, kind)
	}
	return nil
}

// onData adapts a command whose first argument names one copy.
func onData(run func(context.Context, *verb.Call, wire.Data) error) func(context.Context, *verb.Call) error {
	return func(ctx context.Context, c *verb.Call) error {
		all, err := c.API.Data(client.DataQuery{}).Get(ctx)
		if err != nil {
			return err
		}
		found, err := pick(c.Arg(0), all)
		if err != nil {
			return err
		}
		return run(ctx, c, found)
	}
}

// pick returns the copy that a user means. A name, or a volume's ID, means only the copy that is in charge. Otherwise
// deleting a name twice would also delete what was left behind under it.
func pick(typed string, all []wire.Data) (wire.Data, error) {
	inCharge := func(d wire.Data) bool { return d.InCharge && d.Name == typed }
	if at := slices.IndexFunc(all, func(d wire.Data) bool { return d.Name == typed }); at >= 0 && !slices.ContainsFunc(all, inCharge) {
		return wire.Data{}, fmt.Errorf("no copy of %q is in charge; to mean the one on node %s, which is %s, give its ID: %s",
			typed, all[at].NodeName, all[at].State, model.Short(all[at].ID))
	}
	// A few letters that are meant as a name, such as "db", may happen to begin the ID of some other data.
	if len(typed) < shortestID {
		all = slices.DeleteFunc(all, func(d wire.Data) bool { return !inCharge(d) })
	}
	found, err := client.Pick("piece of data", typed, all, func(d wire.Data) client.Candidate {
		candidate := client.Candidate{ID: string(d.ID), Note: view.DataName(d) + " on " + d.NodeName + ", " + string(d.State)}
		if d.InCharge {
			candidate.Name = d.Name
			if strings.HasPrefix(string(d.VolumeID), typed) {
				candidate.ID = string(d.VolumeID)
			}
		}
		return candidate
	})
	if err != nil {
		return found, fmt.Errorf("%w\n  To see all data:  agent volume status", err)
	}
	return found, nil
}

func deleteCommand() *cli.Command {
	return verb.Verb{
		Name: "delete", Args: "DATA", Summary: "Delete a volume or a sticky disk, or forget where a path's data is",
		Details: namingData + "\nWhat is in use is refused. Caravan never deletes the files of a path, a host_volume or a Docker volume: " +
			"it only lets their work start anywhere.",
		Examples: []string{"volume delete rows", "volume delete -yes 3f9c01ab"},
		Flags:    []cli.Flag{typeFlag(), verb.Bool("force", "as -yes; a node that cannot be reached deletes it when it is back"), verb.Yes()},
		Run:      onData(remove),
	}.Command()
}

func remove(ctx context.Context, c *verb.Call, d wire.Data) error {
	what := view.DataName(d) + " on node " + d.NodeName
	// Nomad's command asks nothing, so a script that was written for it is not asked either.
	if _, attended := screen.Terminal(c.Reader); attended && d.Owned && d.State != wire.DataInUse && !c.Bool("force") {
		if err := c.Confirm(ctx, "Delete "+what+", with all its files?"); err != nil {
			return err
		}
	}
	var deleted wire.Deleted
	if _, err := c.API.Raw().Delete(wire.Path(wire.CopyPath, d.ID), &deleted, client.Write(ctx)); err != nil {
		return err
	}
	switch {
	case !d.Owned:
		c.Out.Printf("Forgot %s. Its files are still there, and no work stays with them any more\n", what)
	case deleted.Done:
		c.Out.Printf("Deleted %s\n", what)
	default:
		c.Out.Printf("Ordered %s deleted. No work starts on it, and the node deletes it when it hears of this\n", what)
	}
	return nil
}
