package admin

import (
	"context"
	"errors"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// preemptionSwitch is the setting for one type of job.
type preemptionSwitch struct {
	jobType string
	enabled *bool
}

func (s preemptionSwitch) flag() string { return "preempt-" + s.jobType + "-scheduler" }

func preemptionSwitches(c *nomad.PreemptionConfig) []preemptionSwitch {
	return []preemptionSwitch{
		{"system", &c.SystemSchedulerEnabled},
		{"service", &c.ServiceSchedulerEnabled},
		{"batch", &c.BatchSchedulerEnabled},
		{"sysbatch", &c.SysBatchSchedulerEnabled},
	}
}

// OperatorCommand returns "agent operator".
func OperatorCommand() *cli.Command {
	flags := []cli.Flag{verb.Number("check-index", "change nothing unless the configuration still has this index")}
	for _, s := range preemptionSwitches(new(nomad.PreemptionConfig)) {
		flags = append(flags, verb.Bool(s.flag(), "let "+s.jobType+" jobs preempt (=false to forbid it)"))
	}
	return verb.ClusterGroup("operator", "Say which jobs may preempt others",
		verb.ClusterGroup("scheduler", "Show and change the scheduler's configuration",
			verb.Verb{
				Name: "get-config", Summary: "Show which types of job may preempt",
				Examples: []string{"operator scheduler get-config"}, Flags: verb.Reads(), Run: getSchedulerConfig,
			}.Command(),
			verb.Verb{
				Name: "set-config", Summary: "Change which types of job may preempt",
				Details:  "A setting that is not named stays as it is.",
				Examples: []string{"operator scheduler set-config -preempt-service-scheduler=true"}, Flags: flags, Run: setSchedulerConfig,
			}.Command()))
}

func getSchedulerConfig(ctx context.Context, c *verb.Call) error {
	reply, _, err := c.API.Operator().SchedulerGetConfiguration(new(nomad.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	return c.Show(reply, func() {
		for _, s := range preemptionSwitches(&reply.SchedulerConfig.PreemptionConfig) {
			c.Out.Printf("%s jobs may %spreempt\n", s.jobType, screen.If(!*s.enabled, "not "))
		}
		c.Out.Printf("Index: %d\n", reply.SchedulerConfig.ModifyIndex)
	})
}

func setSchedulerConfig(ctx context.Context, c *verb.Call) error {
	current, _, err := c.API.Operator().SchedulerGetConfiguration(new(nomad.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	config := current.SchedulerConfig
	for _, s := range preemptionSwitches(&config.PreemptionConfig) {
		if c.IsSet(s.flag()) {
			*s.enabled = c.Bool(s.flag())
		}
	}
	if c.IsSet("check-index") {
		config.ModifyIndex = c.Uint64("check-index")
	}
	reply, _, err := c.API.Operator().SchedulerCASConfiguration(config, client.Write(ctx))
	if err != nil {
		return err
	}
	if !reply.Updated {
		return errors.New("the configuration has changed meanwhile; see `agent operator scheduler get-config`, and try again")
	}
	c.Out.Printf("The scheduler's configuration is updated\n")
	return nil
}
