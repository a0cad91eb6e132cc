package admin

import (
	"context"
	"strings"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/model"
)

// maxURLInput is more than any URL that the agent takes.
const maxURLInput = 64 << 10

// AlertCommand returns "agent alert".
func AlertCommand() *cli.Command {
	return verb.ClusterGroup("alert", "Have problems posted to a chat, a phone or Alertmanager",
		verb.Verb{
			Name: "add", Args: "NAME", Summary: "Post each problem to a URL when it starts, and when it clears",
			Details: `The URL is a secret: it is encrypted at rest, and never shown again. Adding a name again replaces its receiver.

A heartbeat is told of no problem. It is called once a minute, so that a service outside notices when the whole cluster is gone.`,
			Examples: []string{"alert add -url https://ntfy.sh/TOPIC phone", "alert add -format slack -url - ops < url.txt"},
			Flags: verb.Reads(
				verb.String("url", "where to post, or - to read that from the standard input"),
				verb.String("format", "json, slack, discord, ntfy, alertmanager or heartbeat; by default the URL decides, or else json")),
			Run: addReceiver,
		}.Command(),
		verb.Verb{
			Name: "list", Summary: "List the receivers, and say which of them fail",
			Examples: []string{"alert list"},
			Flags:    verb.Reads(),
			Run:      listReceivers,
		}.Command(),
		verb.Verb{
			Name: "test", Args: "NAME", Summary: "Post a test message from the node that is asked",
			Examples: []string{"alert test ops"},
			Run:      testReceiver,
		}.Command(),
		verb.Verb{
			Name: "remove", Args: "NAME", Summary: "Stop posting to a receiver",
			Examples: []string{"alert remove ops"},
			Run:      removeReceiver,
		}.Command())
}

func addReceiver(ctx context.Context, c *verb.Call) error {
	request := wire.ReceiverRequest{URL: c.String("url"), Format: model.AlertFormat(c.String("format"))}
	switch request.URL {
	case "":
		return c.Misusef("-url is needed, to say where to post")
	case "-":
		typed, err := c.Text(ctx, "-", maxURLInput)
		if err != nil {
			return err
		}
		request.URL = strings.TrimSpace(string(typed))
	}
	added, err := client.Put[wire.Receiver](ctx, c.API, wire.Path(wire.ReceiverPath, c.Arg(0)), request)
	if err != nil {
		return err
	}
	return c.Show(added, func() {
		c.Out.Printf("Receiver %s at %s is added, with the format %s. To try it: agent alert test %s\n", added.Name, added.Host, added.Format, added.Name)
	})
}

func listReceivers(ctx context.Context, c *verb.Call) error {
	all, err := client.At[[]wire.Receiver](c.API, wire.ReceiversPath).Get(ctx)
	if err != nil {
		return err
	}
	return c.Show(all, func() {
		table := c.Out.Table("Name", "Format", "Host", "Failure")
		for _, r := range all {
			table.Row(r.Name, r.Format, r.Host, screen.Red.Paint(r.Failure))
		}
		table.PrintOr("No receivers. To add one: agent alert add -url URL NAME")
	})
}

func testReceiver(ctx context.Context, c *verb.Call) error {
	if _, err := client.Put[struct{}](ctx, c.API, wire.Path(wire.ReceiverTestPath, c.Arg(0)), struct{}{}); err != nil {
		return err
	}
	c.Out.Printf("Receiver %s has accepted a test message\n", c.Arg(0))
	return nil
}

func removeReceiver(ctx context.Context, c *verb.Call) error {
	if _, err := c.API.Raw().Delete(wire.Path(wire.ReceiverPath, c.Arg(0)), nil, client.Write(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Receiver %s is removed\n", c.Arg(0))
	return nil
}
