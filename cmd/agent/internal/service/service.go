// Package service holds the commands of "agent service".
package service

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// Command returns "agent service".
func Command() *cli.Command {
	return verb.Group("service", "Look services up in the catalog",
		verb.Verb{
			Name: "list", Summary: "List the services",
			Examples: []string{"service list"},
			Flags:    verb.Reads(),
			Run:      list,
		}.Command(),
		verb.Verb{
			Name: "info", Args: "SERVICE", Summary: "List the addresses of a service",
			Examples: []string{"service info web"},
			Flags:    verb.Lists(),
			Run:      info,
		}.Command())
}

func list(ctx context.Context, c *verb.Call) error {
	catalog, _, err := c.API.Services().List(client.Query(ctx))
	if err != nil {
		return err
	}
	return c.Show(catalog, func() {
		table := c.Out.Table("Name", "Namespace", "Tags")
		for _, space := range catalog {
			slices.SortFunc(space.Services, func(a, b *nomad.ServiceRegistrationStub) int { return cmp.Compare(a.ServiceName, b.ServiceName) })
			for _, s := range space.Services {
				table.Row(s.ServiceName, view.Namespace(c, space.Namespace), strings.Join(s.Tags, ", "))
			}
		}
		table.PrintOr("No services")
	})
}

func info(ctx context.Context, c *verb.Call) error {
	name, err := find(ctx, c)
	if err != nil {
		return err
	}
	instances, err := verb.List(ctx, c, client.Of(c.API.Services().Get, name))
	if err != nil {
		return err
	}
	return c.Show(instances, func() {
		table := c.Out.Table("Address", "Job", "Alloc", "Node", "Datacenter", "Tags")
		for _, s := range instances {
			table.Row(net.JoinHostPort(s.Address, strconv.Itoa(s.Port)), s.JobID, c.ID(s.AllocID), c.ID(s.NodeID),
				screen.If(c.Bool("verbose"), s.Datacenter), strings.Join(s.Tags, ", "))
		}
		table.PrintOr(fmt.Sprintf("No instance of %q matches", name))
	})
}

// find returns the name of the service that the user means, and enters its namespace.
func find(ctx context.Context, c *verb.Call) (string, error) {
	catalog, _, err := c.API.Services().List(client.Query(ctx))
	if err != nil {
		return "", err
	}
	var all []nomad.NamespacedID
	for _, space := range catalog {
		for _, s := range space.Services {
			all = append(all, nomad.NamespacedID{Namespace: space.Namespace, ID: s.ServiceName})
		}
	}
	found, err := client.Pick("service", c.Arg(0), all, func(s nomad.NamespacedID) client.Candidate {
		return client.Candidate{ID: s.ID, Name: s.ID, Note: screen.If(c.API.AllNamespaces(), "in namespace "+s.Namespace)}
	})
	if err == nil {
		c.API.Enter(found.Namespace)
	}
	return found.ID, err
}
