package job

import (
	"cmp"
	"context"
	_ "embed" // for the example
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

//go:embed example.nomad.hcl
var example string

func initCommand() *cli.Command {
	return verb.Verb{
		Name: "init", Args: "[FILE]", Summary: "Write an example job file, which runs as it is",
		Examples:     []string{"job init", "job init -short web.nomad.hcl"},
		Flags:        []cli.Flag{verb.Bool("short", "leave out the comments")},
		AnyNamespace: true,
		Run: func(_ context.Context, c *verb.Call) error {
			if err := c.Unused("here: the example names no namespace", "namespace"); err != nil {
				return err
			}
			path, text := cmp.Or(c.Arg(0), "example.nomad.hcl"), example
			if c.Bool("short") {
				text = regexp.MustCompile(`(?m)^ *#.*\n`).ReplaceAllString(text, "")
			}
			if err := create(path, text); errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists already: name another file", path)
			} else if err != nil {
				return err
			}
			c.Out.Printf("Wrote %s. To run it: agent job run %s\n", path, screen.ShellWord(path))
			return nil
		},
	}.Command()
}

func create(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
