package job

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"caravan/agent"
	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/jobspec"
	"caravan/jobspec/expr"
	"caravan/model"
)

// fileFlags adds to a command's own flags those that readFile honours.
func fileFlags(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		verb.Strings("var", "set a variable of the file, as NAME=VALUE"),
		verb.Strings("var-file", "set variables from this file"),
		&cli.BoolFlag{Name: "hcl2-strict", Value: true, Usage: "refuse values for variables that the file does not declare (the default)"},
		verb.Bool("json", "insist that the file is JSON, which is otherwise told from its contents"))
}

// readFile parses the job file that the first argument names.
func readFile(ctx context.Context, c *verb.Call) (*jobspec.File, error) {
	name := c.Arg(0)
	source, err := c.Text(ctx, name, jobspec.MaxFileSize)
	if err != nil {
		return nil, err
	}
	if name == "-" {
		name = "stdin"
	}
	options := jobspec.Options{Vars: c.StringSlice("var"), Environ: os.Environ(), AllowUndeclared: !c.Bool("hcl2-strict")}
	for _, path := range c.StringSlice("var-file") {
		values, err := c.Input(ctx, path, jobspec.MaxFileSize)
		if err != nil {
			return nil, err
		}
		options.VarFiles = append(options.VarFiles, jobspec.VarFile{Name: path, Source: values})
	}
	if c.Bool("json") && !expr.IsJSON(source) {
		return nil, fmt.Errorf("%s is not a job in JSON, which begins with a brace; for HCL, leave out -json", name)
	}
	return jobspec.Parse(name, source, options)
}

// readValidFile is readFile, and also checks the job. The agent checks it again, but knows no file and line.
// As in Nomad, the namespace that the user has chosen is only for a file that names none.
func readValidFile(ctx context.Context, c *verb.Call) (*jobspec.File, jobspec.Problems, error) {
	file, err := readFile(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	if chosen, own := c.API.Namespace(), value(file.Job.Namespace); chosen != "" && !c.API.AllNamespaces() {
		if own == "" {
			file.Job.Namespace = &chosen
		} else if own != chosen {
			c.Err.Warn(fmt.Sprintf("the file names the namespace %q, so %q is not used", own, chosen))
		}
	}
	_, warnings, err := file.Compile(agent.DriverChecks())
	return file, warnings, err
}

// readFileToSend is readValidFile, and also enters the job's namespace.
func readFileToSend(ctx context.Context, c *verb.Call) (*jobspec.File, error) {
	file, _, err := readValidFile(ctx, c) // the agent repeats the warnings
	if err != nil {
		return nil, err
	}
	if err := c.API.CheckNamespace(ctx); err != nil {
		return nil, err
	}
	c.API.Enter(cmp.Or(value(file.Job.Namespace), model.DefaultNamespace))
	return file, nil
}

func validateCommand() *cli.Command {
	return verb.Verb{
		Name: "validate", Args: "FILE", Summary: "Check a job file, with no need of an agent",
		Examples:     []string{"job validate web.nomad.hcl"},
		Flags:        fileFlags(),
		AnyNamespace: true,
		Run: func(ctx context.Context, c *verb.Call) error {
			_, warnings, err := readValidFile(ctx, c)
			if err != nil {
				return err
			}
			c.Err.Warn(warnings.String())
			c.Out.Printf("%s\n", screen.Green.Paint("Job validation successful"))
			return nil
		},
	}.Command()
}

// preserved is the value of -preserve-counts, which stands alone for every group or names some.
type preserved struct {
	all    bool
	groups []string
}

func (p *preserved) IsBoolFlag() bool { return true }
func (p *preserved) String() string   { return strings.Join(p.groups, ",") }
func (p *preserved) Get() any         { return p.all || len(p.groups) > 0 }

func (p *preserved) Set(text string) (err error) {
	if text == "true" || text == "false" {
		p.all, err = strconv.ParseBool(text)
	} else {
		p.groups = append(p.groups, text)
	}
	return err
}

func (p *preserved) flags() []cli.Flag {
	return []cli.Flag{
		&cli.GenericFlag{Name: "preserve-counts", Value: p, Usage: "keep every group's live count or, as -preserve-counts=GROUP, one's (repeatable)"},
		verb.Bool("reset-counts", "use the file's counts, even for groups that were scaled since"),
	}
}

func (p *preserved) rules(c *verb.Call) wire.CountRules {
	return wire.CountRules{PreserveGroups: p.groups, ResetCounts: c.Bool("reset-counts")}
}

// printCounts prints those that are news.
func printCounts(c *verb.Call, counts []wire.CountChoice) {
	for _, choice := range counts {
		if !choice.Routine {
			c.Out.Printf("%s\n", choice.Reason)
		}
	}
}
