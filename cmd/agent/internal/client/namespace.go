package client

import (
	"context"
	"fmt"
	"slices"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/screen"
	"caravan/internal/suggest"
)

// NamespaceFlag returns the flag of the commands that work within a namespace.
func NamespaceFlag() cli.Flag {
	return &cli.StringFlag{Name: "namespace", Usage: "the namespace, or * for all ($NOMAD_NAMESPACE)"}
}

// Namespace returns the namespace that requests go to, or "" if the user has chosen none.
func (c *Client) Namespace() string { return c.namespace }

// AllNamespaces reports whether lists span every namespace.
func (c *Client) AllNamespaces() bool { return c.namespace == nomad.AllNamespacesNamespace }

// Enter sends the requests that follow to a namespace.
func (c *Client) Enter(namespace string) {
	c.namespace = namespace
	c.SetNamespace(namespace)
}

// CheckNamespace returns an error if the user has chosen a namespace that does not exist. The API takes any name,
// so after a slip a list would be empty, and a job would start as a second copy beside the one it was to update.
func (c *Client) CheckNamespace(ctx context.Context) error {
	if c.namespace == "" || c.namespace == nomad.DefaultNamespace || c.AllNamespaces() {
		return nil
	}
	// Any other error is left for the command itself to meet, if it does: a task's token cannot read namespaces.
	if _, err := Of(c.Namespaces().Info, InPath(c.namespace)).Get(ctx); !IsNotFound(err) {
		return nil
	}
	all, _, _ := c.Namespaces().List(Query(ctx)) // without the list there is just no suggestion
	var names []string
	for _, namespace := range all {
		names = append(names, namespace.Name)
	}
	return fmt.Errorf("there is no namespace %q%s\n  To make it: agent namespace apply %s",
		c.namespace, suggest.Hint(c.namespace, slices.Values(names)), screen.ShellWord(c.namespace))
}
