package jobspec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/jobspec"
)

// changes lists each changed field of a diff, after the objects that lead to it.
func changes(diff *api.JobDiff) (lines []string) {
	var walk func(path string, fields []*api.FieldDiff, objects []*api.ObjectDiff)
	walk = func(path string, fields []*api.FieldDiff, objects []*api.ObjectDiff) {
		for _, f := range fields {
			if f.Type != "None" {
				lines = append(lines, fmt.Sprintf("%s: %s %s %s>%s", path, f.Type, f.Name, f.Old, f.New))
			}
		}
		for _, o := range objects {
			walk(path+", "+o.Type+" "+o.Name, o.Fields, o.Objects)
		}
	}
	walk(diff.Type, diff.Fields, diff.Objects)
	for _, group := range diff.TaskGroups {
		walk(group.Type+" "+group.Name, group.Fields, group.Objects)
		for _, task := range group.Tasks {
			walk(task.Type+" "+task.Name, task.Fields, task.Objects)
		}
	}
	return lines
}

func TestDiff(t *testing.T) {
	before := parts{
		job:   `datacenters = ["a", "b"]|meta { gone = "x" }`,
		group: `service { name = "kept" }|service { name = "tagged" }|network {|port "p" { to = 1 }|}`,
		task:  `config {|args = ["a"]|auth { password = "old secret" }|}`,
	}.compile(t)
	after := parts{
		job:   `datacenters = ["c", "b"]`,
		group: `count = 2|service {|name = "tagged"|tags = ["new"]|}|service { name = "kept" }|network {|port "p" { to = 2 }|}`,
		task:  `config {|args = ["a", ""]|auth { password = "new secret" }|}|kill_timeout = "1m"|action "x" { command = "y" }`,
	}.compile(t)
	after.Version, after.Stopped = 1, true
	equal(t, changes(jobspec.Diff(readBack(t, before), readBack(t, after))), []string{
		"Edited: Deleted Meta[gone] x>",
		"Edited: Edited Stop false>true",
		"Edited, Edited Datacenters: Deleted Datacenters a>",
		"Edited, Edited Datacenters: Added Datacenters >c",
		"Edited g: Edited Count 1>2",
		"Edited g, Edited Network, Edited Dynamic Port: Edited To 1>2",
		"Edited g, Edited Service, Added Tags: Added Tags >new",
		"Edited t: Edited KillTimeout 5s>1m0s",
		"Edited t, Added Action: Added Command >y",
		"Edited t, Added Action: Added Name >x",
		`Edited t, Edited Config: Added args[1] >""`,
		"Edited t, Edited Config: Edited auth[0][password] <redacted>><redacted>",
	})
}

func TestDiffOfWholeJobsHidesPasswords(t *testing.T) {
	job := readBack(t, compile(t, shop(t)))
	for want, diff := range map[string]*api.JobDiff{
		"Added": jobspec.Diff(nil, job), "Deleted": jobspec.Diff(job, nil), "None": jobspec.Diff(job, job),
	} {
		equal(t, []string{diff.ID, diff.Type, diff.TaskGroups[0].Tasks[0].Type}, []string{"shop", want, want})
		equal(t, strings.Contains(toJSON(t, diff), "hunter2"), false)
	}
}

func TestRedact(t *testing.T) {
	for auth, want := range map[string]string{
		`auth { password = "p" }`:                         `{"auth":[{"password":"<redacted>"}]}`,
		`auth = convert({ Password = "p" }, map(string))`: `{"auth":{"Password":"<redacted>"}}`,
	} {
		job := readBack(t, parts{task: "config {|" + auth + "|}"}.compile(t))
		jobspec.Redact(job)
		equal(t, toJSON(t, job.TaskGroups[0].Tasks[0].Config), want)
	}
}

func TestRedactHidesTheCredentialsOfArtifacts(t *testing.T) {
	artifact := &api.TaskArtifact{
		GetterSource:  new("git::https://ci:hunter2@example.com/app.git?sshkey=hunter2"),
		GetterHeaders: map[string]string{"Authorization": "Bearer hunter2"},
		GetterOptions: map[string]string{"sshkey": "hunter2", "ref": "v1", "checksum": "file:https://ci:hunter2@example.com/sums?a=b"},
	}
	jobspec.Redact(&api.Job{TaskGroups: []*api.TaskGroup{{Tasks: []*api.Task{{Artifacts: []*api.TaskArtifact{artifact}}}}}})
	equal(t, *artifact.GetterSource, "git::https://<redacted>@example.com/app.git?<redacted>")
	equal(t, toJSON(t, artifact.GetterHeaders), `{"Authorization":"<redacted>"}`)
	equal(t, toJSON(t, artifact.GetterOptions), `{"checksum":"file:https://<redacted>@example.com/sums?<redacted>","ref":"v1","sshkey":"<redacted>"}`)
}
