package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"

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

func preemptionSwitches(c *nomad.PreemptionConfig) []preemptionSwitch {
	return []preemptionSwitch{
		{"system", &c.SystemSchedulerEnabled},
		{"service", &c.ServiceSchedulerEnabled},
		{"batch", &c.BatchSchedulerEnabled},
		{"sysbatch", &c.SysBatchSchedulerEnabled},
	}
}

// setting is one of the configuration that is true or false.
type setting struct {
	flag, usage string
	value       *bool
}

// settings has all of Nomad's, so that a script that names one is told by the agent whether it can be honoured.
func settings(c *nomad.SchedulerConfiguration) []setting {
	all := []setting{
		{"memory-oversubscription", "ignored, since memory_max is always honoured", &c.MemoryOversubscriptionEnabled},
		{"reject-job-registration", "must be false", &c.RejectJobRegistration},
		{"pause-eval-broker", "must be false", &c.PauseEvalBroker},
	}
	for _, s := range preemptionSwitches(&c.PreemptionConfig) {
		all = append(all, setting{"preempt-" + s.jobType + "-scheduler", "true to let " + s.jobType + " jobs preempt, false to forbid it", s.enabled})
	}
	return all
}

// OperatorCommand returns "agent operator".
func OperatorCommand() *cli.Command {
	flags := []cli.Flag{
		verb.Number("check-index", "change nothing unless the configuration still has this index"),
		verb.String("scheduler-algorithm", "must be spread"),
	}
	for _, s := range settings(new(nomad.SchedulerConfiguration)) {
		flags = append(flags, verb.String(s.flag, s.usage))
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
	for _, s := range settings(config) {
		if !c.IsSet(s.flag) {
			continue
		}
		*s.value, err = strconv.ParseBool(c.String(s.flag))
		if err != nil {
			return fmt.Errorf("-%s takes true or false, not %q", s.flag, c.String(s.flag))
		}
	}
	if c.IsSet("scheduler-algorithm") {
		config.SchedulerAlgorithm = nomad.SchedulerAlgorithm(c.String("scheduler-algorithm"))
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
