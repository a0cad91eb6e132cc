package job

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/monitor"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

func inspectCommand() *cli.Command {
	return verb.Verb{
		Name: "inspect", Args: "JOB", Summary: "Print a job as JSON that job run accepts, or as it was written",
		Examples: []string{"job inspect web > web.json", "job inspect -hcl -version 3 web"},
		Flags: verb.Reads(
			verb.Number("version", "print this version"),
			verb.Bool("hcl", "print the file that was submitted"),
			verb.Bool("with-vars", "with -hcl, print its variables to the standard error")),
		Exclusive: [][]string{{"hcl", "json", "t"}},
		Run:       onJob(inspect),
	}.Command()
}

func inspect(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	if c.IsSet("version") {
		versions, _, _, err := c.API.Jobs().Versions(*job.ID, false, client.Query(ctx))
		if err != nil {
			return err
		}
		at, err := indexOfVersion(versions, c.Uint64("version"))
		if err != nil {
			return err
		}
		job = versions[at]
	}
	switch {
	case c.Bool("hcl"):
		return printSubmission(ctx, c, job)
	case c.Bool("with-vars"):
		return c.Misusef("-with-vars needs -hcl")
	case c.WantsData():
		return c.Data(job)
	default:
		return c.Out.JSON(wrapped{job})
	}
}

func printSubmission(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	file, _, err := c.API.Jobs().Submission(*job.ID, int(*job.Version), client.Query(ctx))
	if client.IsNotFound(err) {
		return fmt.Errorf("version %d was not submitted with its file: leave out -hcl, or try an earlier -version", *job.Version)
	} else if err != nil {
		return err
	}
	if c.Bool("with-vars") {
		c.Err.Printf("%s", screen.Prose(file.Variables))
		for _, name := range screen.Keys(file.VariableFlags) {
			c.Err.Printf("-var %s=%s\n", name, screen.ShellWord(file.VariableFlags[name]))
		}
	}
	c.Content(file.Source)
	return nil
}

func indexOfVersion(versions []*nomad.Job, wanted uint64) (int, error) {
	at := slices.IndexFunc(versions, func(j *nomad.Job) bool { return *j.Version == wanted })
	if at < 0 {
		return 0, fmt.Errorf("the job has no version %d: see those that are kept with `agent job history`", wanted)
	}
	return at, nil
}

func historyCommand() *cli.Command {
	return verb.Verb{
		Name: "history", Args: "JOB", Summary: "List a job's versions, and what each changed",
		Examples: []string{"job history -p web"},
		Flags: verb.Reads(
			verb.Bool("p", "show how each version differs from the one before"),
			verb.Number("diff-version", "show how each differs from this version"),
			verb.String("diff-tag", "show how each differs from the version with this tag"),
			verb.Bool("full", "print each version whole, as JSON"),
			verb.Number("version", "show only this version")),
		Exclusive: [][]string{{"diff-version", "diff-tag", "full"}, {"p", "full"}},
		Run:       onJob(history),
	}.Command()
}

func history(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	options := &nomad.VersionsOptions{Diffs: c.Bool("p") || c.IsSet("diff-version") || c.IsSet("diff-tag"), DiffTag: c.String("diff-tag")}
	if c.IsSet("diff-version") {
		options.DiffVersion = new(c.Uint64("diff-version"))
	}
	versions, diffs, _, err := c.API.Jobs().VersionsOpts(*job.ID, options, client.Query(ctx))
	if err != nil {
		return err
	}
	if c.IsSet("version") {
		at, err := indexOfVersion(versions, c.Uint64("version"))
		if err != nil {
			return err
		}
		versions, diffs = versions[at:at+1], diffs[min(at, len(diffs)):]
	}
	switch {
	case c.WantsData() || c.Bool("full"):
		return c.Data(versions)
	case !options.Diffs:
		versionTable(c, versions...).Print()
		return nil
	}
	for i, version := range versions {
		c.Out.Printf("%s", screen.Prose(screen.If(i > 0, "\n")))
		versionTable(c, version).Print()
		if i < len(diffs) {
			printDiff(c.Out, diffs[i], c.Bool("verbose"))
		}
	}
	return nil
}

func versionTable(c *verb.Call, versions ...*nomad.Job) *screen.Table {
	table := c.Out.Table("Version", "Stable", "Stopped", "Submitted", "Tag", "Description")
	for _, v := range versions {
		tag := value(v.VersionTag)
		table.Row(*v.Version, value(v.Stable), screen.If(value(v.Stop), "true"), screen.When(view.Time(value(v.SubmitTime))),
			tag.Name, tag.Description)
	}
	return table
}

func revertCommand() *cli.Command {
	return verb.Verb{
		Name: "revert", Args: "JOB VERSION|TAG", Summary: "Roll a job back to an earlier version",
		Examples: []string{"job revert web 3", "job revert web golden"},
		Flags:    monitor.Flags(),
		Run: onJob(func(ctx context.Context, c *verb.Call, job *nomad.Job) error {
			if version, err := strconv.ParseUint(c.Arg(1), 10, 64); err == nil {
				return revert(ctx, c, job, version)
			}
			tagged, _, err := c.API.Jobs().VersionByTag(*job.ID, c.Arg(1), client.Query(ctx))
			if err != nil {
				return err
			}
			return revert(ctx, c, job, *tagged.Version)
		}),
	}.Command()
}

// revert submits an earlier version again, unless someone has changed the job since it was read.
func revert(ctx context.Context, c *verb.Call, job *nomad.Job, version uint64) error {
	reply, _, err := c.API.Jobs().Revert(*job.ID, version, job.Version, client.Write(ctx), "", "")
	if err != nil {
		return err
	}
	c.Err.Warn(reply.Warnings)
	c.Out.Printf("Job %q is registered as it was in version %d\n", *job.ID, version)
	return monitor.Eval(ctx, c, reply.EvalID)
}
