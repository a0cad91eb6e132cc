package jobspec_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"caravan/jobspec"
)

func TestRefusals(t *testing.T) {
	const (
		batch = `type = "batch"|`
		check = `service {|port = 80|check {|interval = "1s"|timeout = "1s"|`
		rule  = `constraint {|attribute = "${attr.a}"|`
	)
	for p, want := range map[parts]string{
		{job: `type = "servise"`}:                                                          `did you mean "service"?`,
		{job: `id = "a/dispatch-1"`}:                                                       "marks the jobs that another job launches",
		{job: `id = "../a"`}:                                                               `pass through, "." or ".."`,
		{job: `namespace = "a/b"`}:                                                         "namespace: ",
		{job: `priority = 101`}:                                                            "priority: must be from 1 to 100",
		{job: `group "g" {}`}:                                                              `"g" is used twice`,
		{job: rule + `regexp = "("|}`}:                                                     "constraint[0].value: error parsing regexp",
		{job: rule + `version = "newest"|}`}:                                               "not a version range",
		{job: rule + `semver = "~> 1"|}`}:                                                  `semver has no "~>"`,
		{job: `constraint { distinct_property = "${node.rack}" }`}:                         "not a property of a node",
		{job: `type = "system"|spread { attribute = "a" }`}:                                "runs on every node",
		{job: `periodic { cron = "@daily" }`}:                                              `needs a job of type "batch"`,
		{job: batch + `periodic { cron = "61 * * * *" }`}:                                  "periodic.cron: ",
		{job: batch + `periodic { cron = "* * * * * * * *" }`}:                             "at most 7 fields",
		{job: batch + `periodic { time_zone = "Mars/Olympus" }`}:                           "not a time zone",
		{job: batch + `periodic { cron = "0 9,22-2 * * *" }`}:                              `"22-2" in`,
		{job: batch + `periodic { cron = "0 0 * * fri-mon" }`}:                             "runs backwards",
		{job: batch + `update { canary = 1 }`}:                                             "has no rollouts",
		{job: `update { auto_promote = true }`}:                                            "needs canary",
		{job: `update { min_healthy_time = "1h" }`}:                                        "less than healthy_deadline",
		{group: `count = -1`}:                                                              "count: must be from 0 to 50000",
		{group: `count = 50001`}:                                                           "count: must be from 0 to 50000",
		{group: `count = 4|scaling {|min = 1|max = 3|}`}:                                   "outside the scaling block's",
		{group: `reschedule { attempts = 1 }`}:                                             "unlimited: contradicts",
		{group: `restart { interval = "20s" }`}:                                            "do not fit",
		{group: `max_client_disconnect = "1h"|disconnect {}`}:                              "remove those",
		{group: `ephemeral_disk { size = 100 }`}:                                           "100 MB of logs",
		{group: `network { mode = "cni/x" }`}:                                              "CNI is not supported",
		{group: `network {|port "a" {}|port "a" {}|}`}:                                     "used twice",
		{group: `volume "v" { type = "csi" }`}:                                             "CSI is not supported",
		{group: `task "alloc" {}`}:                                                         "another name",
		{group: `task "a/b" {}`}:                                                           "cannot hold a slash",
		{group: `service { name = "a_b" }`}:                                                "DNS label",
		{group: `service { port = "http" }`}:                                               `no port "http"`,
		{group: `service {|connect {}|}`}:                                                  "Consul Connect is not supported",
		{group: check + `type = "http"|}|}`}:                                               "check[0].path: ",
		{group: check + `type = "script"|command = "a"|}|}`}:                               "check[0].task: is required",
		{driver: "java"}:                                                                   `the driver "java" is not supported`,
		{driver: "raw_exec", task: `volume_mount {}`}:                                      "raw_exec cannot mount volumes",
		{task: `config { faulty = true }`}:                                                 "config: a faulty option",
		{job: `constraint {|attribute = "$attr.kernel.name"|value = "linux"|}`}:            "not a property of a node",
		{group: `network {|dns { servers = ["ns1"] }|}`}:                                   "not an IP address",
		{group: check + `type = "http"|path = "/"|header = { "X Y" = ["z"] }|}|}`}:         "check[0].header: ",
		{task: `volume_mount { destination = "/a" }|volume_mount { destination = "/a/" }`}: `"/a" is used twice`,
		{task: `kill_signal = "SIGNOPE"`}:                                                  "not a signal",
		{task: `resources {|cpu = 1|cores = 1|}`}:                                          "together with cpu",
		{task: `resources {|device "gpu" {}|}`}:                                            "device is not supported",
		{task: `volume_mount { volume = "v" }`}:                                            `no volume "v"`,
		{task: `artifact { destination = "../../x" }`}:                                     "outside the alloc's folder",
	} {
		job, _, err := parse(t, p.source(), jobspec.Options{}).Compile(drivers())
		mentions(t, err, want)
		if job != nil {
			t.Errorf("%v was compiled", p)
		}
	}
}

func TestWarnings(t *testing.T) {
	for p, want := range map[parts]string{
		{job: `type = "batch"|periodic {|cron = "@daily"|time_zone = "Local"|}`}: "whichever node launches",
		{job: `constraint {|attribute = "attr.kernel.name"|value = "linux"|}`}:   "is plain text",
		{job: `spread { attribute = "node.datacenter" }`}:                        "no node has this property",
		{job: `region = "eu"`}:                                            "region: has no effect",
		{job: `update { stagger = "5s" }`}:                                "use min_healthy_time",
		{job: `constraint {|attribute = "a"|value = "b"|is_set = true|}`}: `write operator = "NAME"`,
		{group: `network {|dns {}|}`, driver: "raw_exec"}:                 "is for Docker and exec tasks",
		{group: `consul { namespace = "a" }`}:                             "no Consul is contacted",
	} {
		_, warnings, err := parse(t, p.source(), jobspec.Options{}).Compile(drivers())
		mentions(t, warnings, want)
		if err != nil {
			t.Error(err)
		}
	}
}

func TestASignalMayBeNamedWithoutItsPrefix(t *testing.T) {
	for written, want := range map[string]string{"TERM": "SIGTERM", "hup": "SIGHUP", "sigint": "SIGINT", "SIGIOT": "SIGABRT"} {
		equal(t, parts{task: `kill_signal = "` + written + `"`}.compile(t).Groups[0].Tasks[0].KillSignal, want)
	}
}

func TestProblemsPointAtTheirLines(t *testing.T) {
	source := parts{
		job:   `vault { cluster = "other" }|update {|canary = -1|}`,
		group: `network {|mbits = 10|}`,
		task:  `service {}|service {|name = "b"|port = "nope"|}|logs { max_files = 99 }`,
	}.source()
	_, warnings, err := parse(t, source, jobspec.Options{}).Compile(drivers())
	mentions(t, warnings, `job.hcl:9: group["g"].network[0].mbits: has no effect`)
	mentions(t, err,
		`job.hcl:3: group["g"].task["t"].vault.cluster: a second Vault is not supported`,
		`job.hcl:5: group["g"].update.canary: `,
		`job.hcl:16: group["g"].task["t"].service[1].port: `,
		`job.hcl:18: group["g"].task["t"].logs: `)
}

func TestNullBlocksAreRefused(t *testing.T) {
	for _, job := range []*api.Job{
		{TaskGroups: []*api.TaskGroup{nil}},
		{TaskGroups: []*api.TaskGroup{{Volumes: map[string]*api.VolumeRequest{"v": nil}}}},
		{TaskGroups: []*api.TaskGroup{{Tasks: []*api.Task{{Templates: []*api.Template{nil}}}}}},
	} {
		_, _, err := jobspec.Compile(job, drivers())
		mentions(t, err, "holds a null")
	}
}

func TestARescheduleIntervalThatFitsAllDelaysIsAccepted(t *testing.T) {
	job := parse(t, parts{}.source(), jobspec.Options{}).Job
	rapid.Check(t, func(t *rapid.T) {
		attempts := rapid.IntRange(1, 100).Draw(t, "attempts")
		delay := time.Duration(rapid.IntRange(15, 600).Draw(t, "delay")) * time.Second
		ceiling := delay * time.Duration(rapid.IntRange(1, 50).Draw(t, "growth"))
		function := rapid.SampledFrom([]string{"constant", "exponential", "fibonacci"}).Draw(t, "function")
		for interval, fits := range map[time.Duration]bool{ceiling * time.Duration(attempts): true, delay - 1: false} {
			job.Reschedule = &api.ReschedulePolicy{
				Attempts: &attempts, Interval: &interval, Delay: &delay, MaxDelay: &ceiling, DelayFunction: &function, Unlimited: new(false),
			}
			if _, _, err := jobspec.Compile(job, drivers()); (err == nil) != fits {
				t.Fatalf("interval %v: %v", interval, err)
			}
		}
	})
}
