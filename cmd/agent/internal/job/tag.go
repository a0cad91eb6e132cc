package job

import (
	"context"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/verb"
)

func tagCommand() *cli.Command {
	name := func() cli.Flag { return &cli.StringFlag{Name: "name", Usage: "the tag (required)", Required: true} }
	apply := verb.Verb{
		Name: "apply", Args: "JOB", Summary: "Tag a version, which keeps it from being collected",
		Examples: []string{"job tag apply -name golden web"},
		Flags: []cli.Flag{name(),
			verb.String("description", "say what is special about the version"),
			verb.Number("version", "tag this version, not the latest")},
		Run: onJob(applyTag),
	}
	unset := verb.Verb{
		Name: "unset", Args: "JOB", Summary: "Take a tag off its version",
		Examples: []string{"job tag unset -name golden web"},
		Flags:    []cli.Flag{name()},
		Run:      onJob(unsetTag),
	}
	return &cli.Command{Name: "tag", Usage: "Name a job's versions", Commands: []*cli.Command{apply.Command(), unset.Command()}}
}

func applyTag(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	version := *job.Version
	if c.IsSet("version") {
		version = c.Uint64("version")
	}
	if _, err := c.API.Jobs().TagVersion(*job.ID, version, client.InPath(c.String("name")), c.String("description"), client.Write(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Version %d of job %q is tagged %q\n", version, *job.ID, c.String("name"))
	return nil
}

func unsetTag(ctx context.Context, c *verb.Call, job *nomad.Job) error {
	if _, err := c.API.Jobs().UntagVersion(*job.ID, client.InPath(c.String("name")), client.Write(ctx)); err != nil {
		return err
	}
	c.Out.Printf("Tag %q of job %q is removed\n", c.String("name"), *job.ID)
	return nil
}
