package scale

import (
	"fmt"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

func fileFeatures() []feature {
	task := func(name, more string) string {
		return fmt.Sprintf("task %q {\ndriver = \"raw_exec\"\nconfig { command = \"EDITION\" }\nresources {\ncpu = 1\nmemory = 10\n}\n%s\n}\n", name, more)
	}
	group := func(inside string) string { return "group \"g\" {\n" + inside + "\n}\n" }
	job := func(inside string) string { return "job \"j\" {\ndatacenters = [\"EDITION*\"]\n" + inside + "}\n" }
	inTask := func(more string) string { return job(group(task("t", more))) }
	return []feature{
		{"file-groups", 50, 1, edit(func(n int) string { return job(times(n, `group "g#" {`+"\n"+task("t", "")+"}\n")) })},
		{"file-tasks", 25, 1, edit(func(n int) string { return job(group(times(n, task("t#", "")))) })},
		{"file-allocs", 2000, 1, edit(func(n int) string { return job(group(fmt.Sprintln("count =", n) + task("t", ""))) })},
		{"file-env", 500, 1, edit(func(n int) string { return inTask("env {\n" + times(n, "K# = \"EDITION#\"\n") + "}") })},
		{"file-list", 500, 1, edit(func(n int) string {
			return inTask("service {\nname = \"s\"\ntags = [" + times(n, `"tEDITION#", `) + "]\n}")
		})},
		{"file-services", 100, 1, edit(func(n int) string {
			ports := "network {\n" + times(n, "port \"p#\" {}\n") + "}\n"
			services := times(n, "service {\nname = \"s#\"\nport = \"p#\"\ntags = [\"tEDITION\"]\n}\n")
			return job(group(ports + services + task("t", "")))
		})},
		{"file-templates", 100, 1, edit(func(n int) string {
			return inTask(times(n, "template {\ndata = \"EDITION {{ env \\\"K#\\\" }}\"\ndestination = \"local/#\"\n}\n"))
		})},
		{"file-heredoc", 1000, 1, edit(func(n int) string {
			return inTask("template {\ndestination = \"local/f\"\ndata = <<-END\n" + times(n, "  line # of EDITION is {{ env \"K\" }}\n") + "  END\n}")
		})},
		{"file-variables", 100, 1, edit(func(n int) string {
			return times(n, "variable \"v#\" { default = \"EDITION\" }\nlocals { l# = upper(var.v#) }\n") +
				inTask("env {\n"+times(n, "K# = local.l#\n")+"}")
		})},
		{"file-dynamic", 50, 1, edit(func(n int) string {
			return "locals { all = {\n" + times(n, "g# = \"#\"\n") + "} }\n" + job("dynamic \"group\" {\nfor_each = local.all\n"+
				"labels = [group.key]\ncontent {\n"+task("t", "env { K = local.all[group.key] }")+"}\n}\n")
		})},
		{"file-mistakes", 50, 1, func(t *trial) {
			t.refuse(job(times(t.size, `group "g#" {`+"\ncount = -1\n"+task("t", "kill_signal = \"SIGNONE\"")+"}\n")))
		}},
	}
}

// times repeats a text, with each # as the number of the copy.
func times(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)))
	}
	return all.String()
}

// edit parses a job file, plans an edit of it, and compares two versions. Each EDITION in the file is edited, and
// only the planned edition has a datacenter to run in.
func edit(shape func(size int) string) func(*trial) {
	return func(t *trial) {
		edition := func(name string) string { return strings.ReplaceAll(shape(t.size), "EDITION", name) }
		t.node.RunJob(edition("old"), "-detach")
		t.node.RunJob(edition("new"), "-detach")
		file := edition("dc")

		var job *nomad.Job
		t.repeat("parse-cli", func() error { return t.node.TryJob("validate", file).Err() })
		t.repeat("parse-api", func() (err error) {
			job, err = t.api.Jobs().ParseHCL(file, false)
			return err
		})
		t.repeat("plan-cli", func() error {
			const hasChanges = 1
			if result := t.node.TryJob("plan", file); result.Code != hasChanges || result.Stderr != "" {
				return fmt.Errorf("%.2000s", result)
			}
			return nil
		})
		t.repeat("plan-api", func() error {
			_, _, err := t.api.Jobs().Plan(job, true, nil)
			return err
		})
		t.repeat("diff-cli", t.command("job", "history", "-p", "j"))
		t.repeat("diff-api", t.read("/v1/job/j/versions?diffs=true"))
	}
}

// refuse has the mistakes in a file found.
func (t *trial) refuse(file string) {
	t.repeat("parse-cli", func() error { return harness.Contains(t.node.TryJob("validate", file).Stderr, "count") })
	t.repeat("parse-api", func() error {
		job, err := t.api.Jobs().ParseHCL(file, false)
		if err != nil {
			return err
		}
		verdict, _, err := t.api.Jobs().Validate(job, nil)
		if err != nil {
			return err
		}
		return harness.Contains(verdict.Error, "count")
	})
}
