package status

import (
	"cmp"
	"context"
	"encoding/json"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
	"caravan/model"
	"caravan/problem"
)

// ProblemCommand returns "agent problem".
func ProblemCommand() *cli.Command {
	return verb.ClusterGroup("problem", "List what needs attention, and acknowledge what is known",
		verb.Verb{
			Name: "list", Summary: "List every problem with its ID, acknowledged ones too",
			Examples: []string{"problem list", "problem list -json"},
			Flags:    verb.Reads(),
			Run:      listProblems,
		}.Command(),
		verb.Verb{
			Name: "ack", Args: "PROBLEM", Summary: "Acknowledge a problem, so that it asks for no attention until it happens again",
			Details:  "Acknowledging a write that was lost in a partition deletes the value that was kept.",
			Examples: []string{"problem ack 3f9a"},
			Flags:    []cli.Flag{verb.Yes()},
			Run:      acknowledge,
		}.Command(),
		verb.Verb{
			Name: "value", Args: "PROBLEM", Summary: "Print the variable or job of a write that was lost in a partition",
			Details:  `It is JSON that "agent var put" or "agent job run" takes.`,
			Examples: []string{"problem value 3f9a"},
			Run:      printLostValue,
		}.Command())
}

func allProblems(ctx context.Context, c *verb.Call) ([]wire.Notice, error) {
	q := client.Query(ctx)
	q.Namespace = nomad.AllNamespacesNamespace
	all, _, err := c.API.Problems("")(q)
	return all, err
}

func listProblems(ctx context.Context, c *verb.Call) error {
	all, err := allProblems(ctx, c)
	if err != nil {
		return err
	}
	return c.Show(all, func() {
		table := c.Out.Table("ID", "Severity", "Code", "Subject", "Since", "Cause")
		for _, n := range all {
			table.Row(n.ID, view.Severity(n), n.Code, n.Subject, screen.Ago(n.Since), n.Problem)
		}
		table.PrintOr("No problems")
	})
}

func findProblem(ctx context.Context, c *verb.Call) (wire.Notice, error) {
	all, err := allProblems(ctx, c)
	if err != nil {
		return wire.Notice{}, err
	}
	n, err := client.Pick("problem", c.Arg(0), all, func(n wire.Notice) client.Candidate {
		return client.Candidate{ID: string(n.ID), Note: string(n.Code) + "  " + n.Subject}
	})
	c.API.Enter(cmp.Or(n.Namespace, model.DefaultNamespace))
	return n, err
}

func acknowledge(ctx context.Context, c *verb.Call) error {
	n, err := findProblem(ctx, c)
	if err != nil {
		return err
	}
	if n.Code == problem.WriteLost {
		if err := c.Confirm(ctx, "This deletes the losing value of "+n.Subject+" for good. Go on?"); err != nil {
			return err
		}
	}
	if _, err := client.Put[struct{}](ctx, c.API, wire.Path(wire.AcknowledgePath, n.ID), struct{}{}); err != nil {
		return err
	}
	c.Out.Printf("The %s of %s is acknowledged\n", n.Code, n.Subject)
	return nil
}

func printLostValue(ctx context.Context, c *verb.Call) error {
	n, err := findProblem(ctx, c)
	if err != nil {
		return err
	}
	value, err := client.At[json.RawMessage](c.API, wire.Path(wire.LostValuePath, n.ID)).Get(ctx)
	if err != nil {
		return err
	}
	return c.Out.JSON(value)
}
