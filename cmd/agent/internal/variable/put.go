package variable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// maxInput bounds what is read for a value. The agent's own limit is far lower, and is the one that counts.
const maxInput = 4 << 20

func putCommand() *cli.Command {
	return verb.Verb{
		Name: "put", Args: "PATH|@FILE [@FILE] [KEY=VALUE]...", Summary: "Write a variable, with all its items",
		Details: `@FILE, or "-" for the standard input, is a variable in JSON or HCL as "var get" prints it, here or in Nomad.
A VALUE of @FILE or "-" is read likewise, which keeps a secret out of the shell's history.

A variable that exists is replaced only with -force, or if it is still at the index that -check-index or the file gives.`,
		Examples: []string{"var put nomad/jobs/web user=web password=@secret.txt", "var put -force @web.json"},
		Flags: outputFlags("none on a terminal, else json without the values; or json, table, hcl, go-template",
			verb.Bool("verbose", "also say on the standard error where it was written"),
			verb.Number("check-index", "write only if the variable is still at this index; 0 if it must be new"),
			verb.Bool("force", "write whatever is there"),
			verb.String("in", "the file's format, json or hcl, which is otherwise told from its contents")),
		Exclusive: [][]string{{"force", "check-index"}, {"out", "json"}, {"template", "json"}},
		Run:       put,
	}.Command()
}

func put(ctx context.Context, c *verb.Call) error {
	format, err := formatOf(c, none, table, hclText)
	if err != nil {
		return err
	}
	wanted, err := fromArgs(ctx, c)
	if err != nil {
		return err
	}
	// As in Nomad, the flag overrides the file, which overrides the environment.
	wanted.Namespace = cmp.Or(c.String("namespace"), wanted.Namespace, c.API.Namespace())
	if wanted.Namespace != "" {
		c.API.Enter(wanted.Namespace)
	}
	written, err := write(ctx, c, wanted)
	if err != nil {
		return explainConflict(wanted.Path, err)
	}
	news := fmt.Sprintf("Variable %q is written%s, at index %d", written.Path, view.InNamespace(written.Namespace), written.ModifyIndex)
	switch {
	case !askedForOutput(c) && format == none:
		c.Out.Printf("%s\n", news)
		return nil
	case c.Bool("verbose"):
		c.Err.Printf("%s\n", news)
	}
	if !askedForOutput(c) { // a pipe may well lead to the log of a CI run
		return c.Out.JSON(written.Metadata())
	}
	return format.printVariable(c, written)
}

func askedForOutput(c *verb.Call) bool {
	return c.String("out") != "" || c.IsSet("template") || c.Bool("json")
}

func write(ctx context.Context, c *verb.Call, v *nomad.Variable) (written *nomad.Variable, err error) {
	variables, options := c.API.Variables(), client.Write(ctx)
	switch {
	case c.Bool("force"):
		written, _, err = variables.Update(v, options)
	case c.IsSet("check-index"):
		v.ModifyIndex = c.Uint64("check-index")
		written, _, err = variables.CheckedUpdate(v, options)
	default:
		written, _, err = variables.CheckedUpdate(v, options)
		// A file's index may be another cluster's. It guards against overwriting, and there is nothing to overwrite.
		if conflict, ok := errors.AsType[nomad.ErrCASConflict](err); ok && conflict.Conflict.ModifyIndex == 0 {
			written, _, err = variables.CheckedCreate(v, options)
		}
	}
	return written, err
}

func fromArgs(ctx context.Context, c *verb.Call) (v *nomad.Variable, err error) {
	args, path := c.Args().Slice(), ""
	if _, isFile := fileNamed(args[0]); !isFile {
		path, args = args[0], args[1:]
	}
	v = &nomad.Variable{}
	if len(args) > 0 {
		if file, isFile := fileNamed(args[0]); isFile {
			v, err = fromFile(ctx, c, file)
			if err != nil {
				return nil, err
			}
			args = args[1:]
		}
	}
	if c.IsSet("in") && v.Items == nil {
		return nil, c.Misusef("-in needs a file")
	}
	items, err := itemsOf(ctx, c, args)
	if err != nil {
		return nil, err
	}
	if v.Items == nil {
		v.Items = nomad.VariableItems{}
	}
	maps.Copy(v.Items, items)
	v.Path = strings.Trim(cmp.Or(path, v.Path), "/")
	if err := checkPath(c, v.Path); err != nil {
		return nil, err
	}
	if len(v.Items) == 0 {
		return nil, c.Misusef("the variable has no items")
	}
	return v, nil
}

func checkPath(c *verb.Call, path string) error {
	switch {
	case path == "":
		return c.Misusef("the variable has no path")
	case client.InPath(path) != path || strings.Contains(path, "="):
		// The path is not quoted back: it may be a KEY=VALUE whose PATH was left out.
		return c.Misusef(`the first argument is the variable's path, of letters, digits, "-", "_", "~" and "/"`)
	}
	return nil
}

// fileNamed returns the file that a word refers to, if it refers to one.
func fileNamed(word string) (path string, ok bool) {
	path, ok = strings.CutPrefix(word, "@")
	return path, ok || word == "-"
}

func itemsOf(ctx context.Context, c *verb.Call, words []string) (map[string]string, error) {
	items, err := verb.Pairs(words)
	if err != nil {
		return nil, verb.Misuse(c.Command, err)
	}
	for key, value := range items {
		if file, isFile := fileNamed(value); isFile {
			contents, err := c.Input(ctx, file, maxInput)
			if err != nil {
				return nil, fmt.Errorf("the value of %s: %w", key, err)
			}
			items[key] = string(contents)
		}
		// JSON would replace the bytes that are not text, and say nothing.
		if !utf8.ValidString(items[key]) {
			return nil, fmt.Errorf("the value of %s is not UTF-8 text: store it as base64, and use base64Decode in the template", key)
		}
	}
	return items, nil
}

// spec is a variable in a file. In HCL, Nomad accepts its items both as an attribute and as a block.
type spec struct {
	Namespace   string            `hcl:"namespace,optional"`
	Path        string            `hcl:"path,optional"`
	CreateIndex uint64            `hcl:"create_index,optional"`
	ModifyIndex uint64            `hcl:"modify_index,optional"`
	CreateTime  int64             `hcl:"create_time,optional"`
	ModifyTime  int64             `hcl:"modify_time,optional"`
	Items       map[string]string `hcl:"items,optional"`
	Block       *struct {
		Items map[string]string `hcl:",remain"`
	} `hcl:"items,block" json:"-"`
	Lock *nomad.VariableLock
}

func fromFile(ctx context.Context, c *verb.Call, path string) (*nomad.Variable, error) {
	syntax := verb.Syntax(c.String("in"))
	if syntax != verb.EitherSyntax && syntax != verb.JSON && syntax != verb.HCL {
		return nil, c.Misusef("-in is json or hcl, not %q", syntax)
	}
	v, err := verb.ReadSpec[spec](ctx, c, path, syntax)
	if err != nil {
		return nil, err
	}
	items := nomad.VariableItems{}
	maps.Copy(items, v.Items)
	if v.Block != nil {
		maps.Copy(items, v.Block.Items)
	}
	return &nomad.Variable{Namespace: v.Namespace, Path: v.Path, ModifyIndex: v.ModifyIndex, Items: items, Lock: v.Lock}, nil
}
