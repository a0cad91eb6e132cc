package agent_test

import (
	"fmt"
	"strings"
	"testing"

	"caravan/agent"
	"caravan/jobspec"
)

// submitted is a job of one task, with extra lines in its group, its task and the task's config. A | is a line break.
type submitted struct{ group, task, docker string }

func (s submitted) compile(t *testing.T) (jobspec.Problems, error) {
	t.Helper()
	driver := `driver = "raw_exec"|config { command = "/bin/true" }`
	if s.docker != "" {
		driver = `driver = "docker"|config {|image = "app"|` + s.docker + `|}`
	}
	source := fmt.Sprintf(`job "j" {|group "g" {|%s|task "t" {|%s|%s|}|}|}|`, s.group, driver, s.task)
	file, err := jobspec.Parse("job.hcl", []byte(strings.ReplaceAll(source, "|", "\n")), jobspec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, warnings, err := file.Compile(agent.DriverChecks())
	return warnings, err
}

func withTemplate(data string) submitted {
	return submitted{task: fmt.Sprintf(`template {|destination = "local/a"|data = %q|}`, data)}
}

func withArtifact(source string) submitted {
	return submitted{task: fmt.Sprintf(`artifact { source = %q }`, source)}
}

func TestWhatCouldStartOnNoNodeIsRefusedAtSubmit(t *testing.T) {
	const bridge = `network { mode = "bridge" }`
	for job, want := range map[submitted]string{
		withTemplate(`{{ toUper "a" }}`):                                                                 `job.hcl:7: group["g"].task["t"].template[0]: `,
		withTemplate(`{{ if }}`):                                                                         "missing value for if",
		withTemplate(`{{ (secret "a" "b").Data }}`):                                                      "NAME=VALUE",
		withTemplate(`{{ with caLeaf }}{{ end }}`):                                                       "Connect",
		withTemplate(`{{ toUpper "a" "b" }}`):                                                            "wrong number of arguments",
		withArtifact("file:///etc/hostname"):                                                             "artifact[0]: ",
		withArtifact("./app.zip"):                                                                        "artifact[0]: ",
		withArtifact("s3::https://example.com/bucket/app.zip"):                                           "artifact[0]: ",
		{task: `artifact {|source = "https://example.com/a"|options { checksum = "md5:00" }|}`}:          "checksum",
		{task: `template {|destination = "../other/a"|data = "a"|}`}:                                     "outside the task's folder",
		{task: `template {|destination = "a"|env = true|data = "no pair"|}`}:                             "template[0]: ",
		{task: `identity {|file = true|filepath = "secrets"|}`}:                                          "is a folder",
		{task: `dispatch_payload { file = "../../other/a" }`}:                                            "outside the task's folder",
		{task: `meta {|a = "${NOMAD_META_b}"|b = "${NOMAD_META_a}"|}`}:                                   "a cycle",
		{group: `volume "v" { source = "v" }`, task: `volume_mount {|volume = "v"|destination = "/v"|}`}: "raw_exec cannot mount",
		{group: `service {|name = "a"|port = 80|address_mode = "alloc"|}`}:                               `service[0].address_mode: "alloc" needs`,
		{task: `service {|name = "a"|port = 80|address_mode = "driver"|}`}:                               `"driver" needs`,
		{docker: `ports = ["http"]`}:                                                                     `ports names "http"`,
		{docker: `network_aliases = ["a"]`}:                                                              "need a network_mode",
		{docker: `hostname = "a"`, group: bridge}:                                                        "hostname cannot be set for one task",
		{docker: `cpuset_cpus = "0"`, task: `resources { cores = 1 }`}:                                   "cannot be used with resources.cores",
	} {
		if _, err := job.compile(t); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%v gives %v, and should give one error with %q", job, err, want)
		}
	}
}

func TestWhatOnlyANodeCanJudgeIsAccepted(t *testing.T) {
	for _, job := range []submitted{
		withTemplate(`{{ range nomadService "db" }}{{ toUpper .Address }}{{ end }}`),
		withArtifact("${meta.mirror}/app.zip"),
		{group: `volume "v" { source = "v" }`},
		{docker: `ports = ["${meta.port}"]`},
		{docker: `ports = ["http"]|cpu_hard_limit = true|privileged = true`, group: `network {|port "http" {}|}`},
		{docker: `hostname = "a"|network_mode = "own"|network_aliases = ["a"]`, group: `network { mode = "bridge" }`},
		{docker: `init = true`, task: `service {|name = "a"|port = 80|address_mode = "driver"|}`},
	} {
		if warnings, err := job.compile(t); err != nil || len(warnings) > 0 {
			t.Errorf("%v gives %v, and the warnings %v", job, err, warnings)
		}
	}
}

func TestWhatMayGoWrongOnANodeDrawsAWarning(t *testing.T) {
	for job, want := range map[submitted]string{
		withTemplate(`{{ with nomadVar "nomad/jobs/other" }}{{ .a }}{{ end }}`): "nomad/jobs/other",
		{task: `kill_timeout = "2m"`}:                                           "killed after 30s",
		{task: `dispatch_payload { file = "a" }`}:                               "not parameterized",
	} {
		if warnings, err := job.compile(t); err != nil || !strings.Contains(warnings.String(), want) {
			t.Errorf("%v gives %v, and the warnings %v", job, err, warnings)
		}
	}
}
