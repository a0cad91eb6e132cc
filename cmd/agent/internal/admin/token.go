package admin

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// TokenCommand returns "agent token".
func TokenCommand() *cli.Command {
	return verb.ClusterGroup("token", "Give laptops and pipelines access to the API",
		verb.Verb{
			Name: "create", Args: "NAME", Summary: "Make a token, and print all that is needed to connect with it",
			Details: `A read-only token sees jobs, allocs, nodes and logs. A deploy token also changes jobs and variables, and looks
inside allocs. An admin token also manages nodes and tokens, and is as good as root on every node.

With -namespace, a read-only or deploy token sees and changes only what is in the namespaces given.`,
			Examples:     []string{"token create grafana", "token create -role deploy -ttl 720h ci", "token create -role deploy -namespace shop alice"},
			AnyNamespace: true,
			Flags: verb.Reads(
				verb.String("role", "read-only (the default), deploy or admin"),
				verb.Strings("namespace", "keep the token to this namespace"),
				verb.Bool("raw-exec", "let a deploy token submit raw_exec tasks, which are root on their node"),
				&cli.DurationFlag{Name: "ttl", Usage: "let it expire after this long, such as 24h"}),
			Run: createToken,
		}.Command(),
		verb.Verb{
			Name: "list", Summary: "List the tokens, without their secrets",
			Examples: []string{"token list"},
			Flags:    verb.Reads(),
			Run:      listTokens,
		}.Command(),
		verb.Verb{
			Name: "revoke", Args: "TOKEN", Summary: "Revoke a token, by its name or a prefix of its ID",
			Examples: []string{"token revoke ci"},
			Run:      revokeToken,
		}.Command())
}

func createToken(ctx context.Context, c *verb.Call) error {
	if c.IsSet("ttl") && c.Duration("ttl") <= 0 {
		return c.Misusef("-ttl must be above zero; leave it out for a token that never expires")
	}
	token, err := client.Put[wire.NewToken](ctx, c.API, wire.TokensPath, wire.TokenRequest{
		Name: c.Arg(0), Role: cmp.Or(wire.Role(c.String("role")), wire.ReadOnly), RawExec: c.Bool("raw-exec"), TTL: c.Duration("ttl"),
		Namespaces: c.StringSlice("namespace"),
	})
	if err != nil {
		return err
	}
	// An agent of the first release overlooks the namespaces, and makes a token for all. Its secret must not be shown.
	if c.IsSet("namespace") && len(token.Namespaces) == 0 {
		return errors.Join(errors.New("this agent is too old to keep a token to a namespace; upgrade it, or ask another node"),
			revoke(ctx, c, token.Token))
	}
	if token.RawExec && len(token.Namespaces) > 0 {
		c.Err.Printf("Warning: a raw_exec task is root on its node, so the holder of this token can get at every namespace.\n")
	}
	return c.Show(token, func() { printNewToken(c, token) })
}

// printNewToken prints a script for the machine that is to use the token. Remarks go to the standard error.
func printNewToken(c *verb.Call, token wire.NewToken) {
	c.Err.Printf("Token %q (%s) has the role %s%s, and expires %s.\nIts secret is not shown again. To connect with it:\n\n",
		token.Name, c.ID(string(token.ID)), token.Role, scope(token.Token), expiry(token.Token))
	if token.CACert != "" {
		c.Out.Printf("cat > caravan-ca.pem <<'END'\n%s\nEND\nexport NOMAD_CACERT=\"$PWD/caravan-ca.pem\"\n",
			screen.Prose(strings.TrimSpace(token.CACert)))
	}
	c.Out.Printf("export NOMAD_ADDR=%s\nexport NOMAD_TOKEN=%s\n", screen.ShellWord(token.Address), screen.ShellWord(token.Secret))
	if len(token.Namespaces) > 0 {
		c.Out.Printf("export NOMAD_NAMESPACE=%s\n", screen.ShellWord(token.Namespaces[0]))
	}
}

// scope returns the words that follow the role of a token for some namespaces.
func scope(token wire.Token) string {
	return screen.If(len(token.Namespaces) > 0, " in "+strings.Join(token.Namespaces, ", "))
}

func expiry(token wire.Token) string {
	switch {
	case token.Expires.IsZero():
		return "never"
	case token.Expires.Before(time.Now()):
		return "expired " + screen.Ago(token.Expires)
	default:
		return screen.Ago(token.Expires)
	}
}

func tokens(ctx context.Context, c *verb.Call) ([]wire.Token, error) {
	return client.At[[]wire.Token](c.API, wire.TokensPath).Get(ctx)
}

func listTokens(ctx context.Context, c *verb.Call) error {
	all, err := tokens(ctx, c)
	if err != nil {
		return err
	}
	return c.Show(all, func() {
		table := c.Out.Table("ID", "Name", "Role", "Created", "Expires")
		for _, t := range all {
			table.Row(c.ID(string(t.ID)), t.Name, string(t.Role)+scope(t)+screen.If(t.RawExec, " with raw_exec"), screen.Ago(t.Created), expiry(t))
		}
		table.PrintOr("No tokens")
	})
}

func revoke(ctx context.Context, c *verb.Call, token wire.Token) error {
	_, err := c.API.Raw().Delete(wire.Path(wire.TokenPath, token.ID), nil, client.Write(ctx))
	return err
}

func revokeToken(ctx context.Context, c *verb.Call) error {
	all, err := tokens(ctx, c)
	if err != nil {
		return err
	}
	token, err := client.Pick("token", c.Arg(0), all, func(t wire.Token) client.Candidate {
		return client.Candidate{ID: string(t.ID), Name: t.Name, Note: t.Name + "  " + string(t.Role)}
	})
	if err != nil {
		return err
	}
	if err := revoke(ctx, c, token); err != nil {
		return err
	}
	c.Out.Printf("Token %q is revoked\n", token.Name)
	return nil
}
