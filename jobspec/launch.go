package jobspec

import (
	"slices"
	"strconv"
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
	if periodic.TimeZone == "Local" {
		at.warnf("time_zone", `"Local" is the zone of whichever node launches the job; unless all have the same, name one such as "Europe/Paris"`)
	}
	if _, err := time.LoadLocation(periodic.TimeZone); err != nil {
		at.errorf("time_zone", `%q is not a time zone such as "UTC" or "Europe/Paris", or this machine lacks the package tzdata`, periodic.TimeZone)
	}
	return periodic
}

func checkCron(at place, setting, line string) {
	if len(line) > maxCronLength || len(strings.Fields(line)) > maxCronFields {
		at.errorf(setting, "a cron line has at most %d fields and %d bytes", maxCronFields, maxCronLength)
	} else if _, err := cronexpr.Parse(line); err != nil {
		at.errorf(setting, "%q is not a cron line: %v", line, err)
	} else if span := backwardRange(line); span != "" {
		at.errorf(setting, "the range %q in %q runs backwards; split it in two, and write Sunday as 0", span, line)
	}
}

// backwardRange returns a range such as 22-2. The parser accepts one as holding no values, and a field without
// values makes the search for the next launch panic.
func backwardRange(line string) string {
	fields := strings.Fields(line)
	weekdayField := 4
	if len(fields) == maxCronFields {
		weekdayField++ // seconds come first
	}
	for i, field := range fields {
		for span := range strings.SplitSeq(field, ",") {
			bounds, _, _ := strings.Cut(span, "/")
			first, last, isRange := strings.Cut(bounds, "-")
			if isRange && cronValue(first, i == weekdayField) > cronValue(last, i == weekdayField) {
				return span
			}
		}
	}
	return ""
}

// cronValue returns the number of one end of a range that the parser has accepted. Sunday is always 0.
func cronValue(text string, isWeekday bool) int {
	names, first := "jan feb mar apr may jun jul aug sep oct nov dec", 1
	if isWeekday {
		names, first = "sun mon tue wed thu fri sat", 0
	}
	number, err := strconv.Atoi(text)
	if err != nil {
		isNamed := func(name string) bool { return strings.HasPrefix(strings.ToLower(text), name) }
		return first + slices.IndexFunc(strings.Fields(names), isNamed)
	}
	if isWeekday {
		return number % 7
	}
	return number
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
