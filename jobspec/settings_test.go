package jobspec_test

import (
	"testing"

	"caravan/jobspec"
)

func TestBadSettingsAreRefused(t *testing.T) {
	const other = `group "other" {|meta { caravan_after = "g" }|task "t" {|driver = "raw_exec"|config { command = "x" }|}|}`
	for p, want := range map[parts]string{
		{job: `meta { caravan_aftr = "db" }`}:                                                 `did you mean "caravan_after"?`,
		{job: `meta { caravan_after = "db,,x" }`}:                                             "has an empty name",
		{job: `id = "j"|meta { caravan_after = "j" }`}:                                        "waits for itself",
		{job: other, group: `meta { caravan_after = "other" }`}:                               "makes a cycle",
		{job: `meta { caravan_max_running = "2" }`}:                                           "this is a service job",
		{job: `type = "batch"|meta { caravan_max_running = "0" }`}:                            "at least 1",
		{job: `type = "batch"|parameterized { meta_optional = ["caravan_after"] }`}:           "a dispatch cannot supply",
		{group: `meta { caravan_max_running = "2" }`}:                                         "goes in the meta of a job",
		{task: `meta { caravan_after = "db" }`}:                                               "goes in the meta of a group or a job",
		{task: `meta { caravan_pre_stop = "flsh" }|action "flush" { command = "/bin/sync" }`}: `did you mean "flush"?`,
	} {
		_, _, err := parse(t, p.source(), jobspec.Options{}).Compile(drivers())
		mentions(t, err, want)
	}
}
