package jobspec

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/cronexpr"
	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

const (
	maxCronFields = 7
	maxCronLength = 256
)

func compilePeriodic(in *api.PeriodicConfig, jobType model.JobType, at place) *model.Periodic {
	if in == nil {
		return nil
	}
	requireBatch(jobType, at)
	oneOf(at, "SpecType", *in.SpecType, api.PeriodicSpecCron)
	periodic := &model.Periodic{Enabled: *in.Enabled, Crons: in.Specs, TimeZone: *in.TimeZone, ProhibitOverlap: *in.ProhibitOverlap}
	setting := "crons"
	switch {
	case *in.Spec != "" && len(in.Specs) > 0:
		at.errorf("cron", "cannot be set together with crons")
	case *in.Spec != "":
		periodic.Crons, setting = []string{*in.Spec}, "cron"
	case len(in.Specs) == 0 && periodic.Enabled:
		at.errorf("crons", "is required")
	case len(in.Specs) > maxRules:
		at.errorf("crons", "holds more than %d lines", maxRules)
		return periodic
	}
	for _, line := range periodic.Crons {
		checkCron(at, setting, line)
	}
	// "Local" would mean another time on each node.
	if _, err := time.LoadLocation(periodic.TimeZone); err != nil || periodic.TimeZone == "Local" {
		at.errorf("time_zone", `%q is not a time zone such as "UTC" or "Europe/Paris"`, periodic.TimeZone)
	}
	return periodic
}

func checkCron(at place, setting, line string) {
	if len(line) > maxCronLength || len(strings.Fields(line)) > maxCronFields {
		at.errorf(setting, "a cron line has at most %d fields and %d bytes", maxCronFields, maxCronLength)
	} else if _, err := cronexpr.Parse(line); err != nil {
		at.errorf(setting, "%q is not a cron line: %v", line, err)
	}
}

func compileParameterized(in *api.ParameterizedJobConfig, jobType model.JobType, at place) *model.Parameterized {
	if in == nil {
		return nil
	}
	requireBatch(jobType, at)
	required := slices.Sorted(slices.Values(in.MetaRequired))
	for _, key := range in.MetaOptional {
		if _, both := slices.BinarySearch(required, key); both {
			at.errorf("meta_optional", "%q is in meta_required too", key)
		}
	}
	return &model.Parameterized{
		Payload:      oneOf(at, "payload", in.Payload, model.PayloadOptional, model.PayloadRequired, model.PayloadForbidden),
		MetaRequired: in.MetaRequired,
		MetaOptional: in.MetaOptional,
	}
}

func requireBatch(jobType model.JobType, at place) {
	if !jobType.Finishes() {
		at.errorf("", `needs a job of type "batch" or "sysbatch", not %q`, jobType)
	}
}
