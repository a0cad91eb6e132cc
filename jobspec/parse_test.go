package jobspec_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/text/texttest"
	"caravan/jobspec"
	"caravan/model"
)

func firstTask(file *jobspec.File) *api.Task { return file.Job.TaskGroups[0].Tasks[0] }

func TestExpressions(t *testing.T) {
	const top = `variables { v = "x" }|locals {|late = "${local.early}!"|early = upper(var.v)|}`
	for expression, want := range map[string]string{
		`"${attr.cpu.arch}-${var.v}"`: "${attr.cpu.arch}-x",
		`"${ NOMAD_PORT_a-b }"`:       "${ NOMAD_PORT_a-b }",
		`"${meta["a.b"]}"`:            `${meta["a.b"]}`,
		`node.unique.name`:            "${node.unique.name}",
		`"$${HOME:-/} %%{x}"`:         "${HOME:-/} %{x}",
		`local.late`:                  "X!",
		`1.50`:                        "1.5",
		`join(",", [for i in range(2) : "${i}${HOME}"])`: "0${HOME},1${HOME}",
		`"%{for s in ["a", "b"]}${s}%{endfor}"`:          "ab",
		`jsonencode({ name = [{ a = 1 }][*].a })`:        `{"name":[1]}`,
		`join("", setunion(["b"], ["a", "b"]))`:          "ab",
		`convert("07", number)`:                          "7",
		`try(var.v.missing, format("%03d", 4))`:          "004",
		`yamldecode("a: [b]").a[0]`:                      "b",
		`regex_replace("a1", "[0-9]{1,3}", "_")`:         "a_",
	} {
		t.Run(expression, func(t *testing.T) {
			source := parts{top: top, task: "env {|A = " + expression + "|}"}.source()
			equal(t, firstTask(parse(t, source, jobspec.Options{Sandbox: true})).Env["A"], want)
		})
	}
}

func TestConfigTakesNomadsShape(t *testing.T) {
	source := parts{task: `config {|unset = null|n = 1.5|labels = { a = { b = 1 } }|made = merge({ a = 1 })|` +
		`keyed = convert({ k = { a = 1 } }, map(map(number)))|mount { a = 1 }|mount {}|check "x" { b = [] }|}`}.source()
	equal(t, toJSON(t, firstTask(parse(t, source, jobspec.Options{})).Config),
		`{"check":[{"x":[{"b":[]}]}],"keyed":[{"a":1}],"labels":[{"a":{"b":1}}],"made":{"a":1},"mount":[{"a":1},{}],"n":1.5}`)
}

func TestDynamicBlocksNestAndKeepTheirOrder(t *testing.T) {
	source := parts{group: `dynamic "task" {|for_each = { b = 2, a = 1 }|iterator = it|labels = [it.key]|content {|` +
		`dynamic "service" {|for_each = range(it.value)|content { name = "${it.key}${service.value}" }|}|}|}`}.source()
	var got []string
	for _, task := range parse(t, source, jobspec.Options{}).Job.TaskGroups[0].Tasks {
		got = append(got, task.Name)
		for _, service := range task.Services {
			got = append(got, service.Name)
		}
	}
	equal(t, got, []string{"a", "a0", "b", "b0", "b1", "t"})
}

func TestShorthandsAndInheritedBlocks(t *testing.T) {
	job := parse(t, parts{
		job:  `name = "n"|vault { role = "r" }|task "solo" {}|constraint { distinct_hosts = true }|affinity { regexp = "^a" }`,
		task: `identity { env = true }|identity { name = "other" }|scaling "cpu" {}`,
	}.source(), jobspec.Options{}).Job
	task := job.TaskGroups[1].Tasks[0]
	equal(t, []string{*job.ID, *job.Name, *job.TaskGroups[0].Name, task.Vault.Role, task.Identities[0].Name, task.ScalingPolicies[0].Type},
		[]string{"j", "n", "solo", "r", "other", "vertical_cpu"})
	equal(t, task.Identity, &api.WorkloadIdentity{Env: true})
	equal(t, job.Constraints[0], &api.Constraint{Operand: "distinct_hosts", RTarget: "true"})
	equal(t, job.Affinities[0], &api.Affinity{Operand: "regexp", RTarget: "^a"})
}

func TestFlagsBeatFilesAndFilesBeatTheEnvironment(t *testing.T) {
	source := parts{
		top: `variables {|a = "default"|b = "default"|c = "default"|d = "default"|n = 1|}|variable "list" { type = list(string) }`,
		job: `meta { all = jsonencode(var) }`,
	}.source()
	file := parse(t, source, jobspec.Options{
		Environ:  []string{"NOMAD_VAR_b=env", "NOMAD_VAR_c=env", "NOMAD_VAR_unrelated=secret", "a=no"},
		VarFiles: []jobspec.VarFile{{Name: "1.hcl", Source: []byte("c = 1\r\nd = 1")}, {Name: "2.json", Source: []byte(`{"c": "file"}`)}},
		Vars:     []string{"d=x=y", "n=2", `list=["a", 1]`},
	})
	equal(t, file.Job.Meta["all"], `{"a":"default","b":"env","c":"file","d":"x=y","list":["a","1"],"n":2}`)
	equal(t, file.Submission.VariableFlags, map[string]string{"b": "env", "d": "x=y", "n": "2", "list": `["a", 1]`})
}

func TestMistakesInAFile(t *testing.T) {
	for want, mistake := range map[string]parts{
		`job.hcl:5: unknown setting "cuont" in group; did you mean "count"?` + "\n    cuont = 2": {group: "cuont = 2"},

		`unknown block "resource" in task; did you mean "resources"?`: {task: "resource {}"},
		`var.imgae is not defined; did you mean "image"?`:             {top: `variables { image = "" }`, task: "user = var.imgae"},
		`Did you mean "upper"?`:                                       {task: `user = uper("a")`},
		`"5" is not a duration`:                                       {task: `kill_timeout = "5"`},
		"not even a space":                                            {task: "user = <<-E |a|E"},
		"wrong value for count":                                       {group: "count = 1.5"},
		"logs is a block":                                             {task: "logs = {}"},
		"user is not a block":                                         {task: "user {}"},
		"already on line 8":                                           {task: "env = {}|env {}"},
		"A cannot be null":                                            {task: "env { A = null }"},
		`written task "NAME" { ... }`:                                 {group: "task {}"},
		`lifecycle needs the setting "hook"`:                          {task: "lifecycle {}"},
		"depends on itself":                                           {top: "locals {|a = local.b|b = local.a|}"},
		"pass -var v=VALUE":                                           {top: `variable "v" {}`},
		`wrong value for variable "v"`:                                {top: `variable "v" {|type = number|default = "x"|}`},
		`variable "v" is invalid: Too small.`:                         {top: `variable "v" {|default = 1|validation {|condition = var.v > 1|error_message = "Too small."|}|}`},
		"a file holds one job":                                        {top: `job "other" {}`},
		"for_each needs a list":                                       {task: `dynamic "service" {|for_each = 1|content {}|}`},
		"needs for_each and one block":                                {task: `dynamic "service" {}`},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := jobspec.Parse("job.hcl", mistake.source(), jobspec.Options{})
			mentions(t, err, want)
			if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind != model.Invalid {
				t.Errorf("not an invalid request: %v", err)
			}
		})
	}
}

func TestEachMistakeIsReportedOnce(t *testing.T) {
	source := parts{
		top:  `variable "v" {}`,
		job:  "typ = 1|name = var.v",
		task: `dynamic "service" {|for_each = range(9)|content { nme = "" }|}`,
	}.source()
	_, err := jobspec.Parse("job.hcl", source, jobspec.Options{Vars: []string{"w=1"}})
	mentions(t, err, `no variable "w"`, `"v" has no value`, `"typ"`, `"nme"`)
	problems, _ := errors.AsType[jobspec.Problems](err)
	equal(t, len(problems), 4)
}

func TestHowAFileWasSavedDoesNotMatter(t *testing.T) {
	clean := shopSource(t)
	forms := texttest.Saved(string(clean))
	forms["tabs"] = bytes.ReplaceAll(clean, []byte("  "), []byte("\t"))
	forms["decomposed accents"] = bytes.ReplaceAll(clean, []byte("é"), []byte("e\u0301"))
	want := toJSON(t, shop(t))
	for form, source := range texttest.Saved(want + "\n") {
		forms["JSON in "+form] = source
		job, err := jobspec.DecodeJSON(source)
		if err != nil || toJSON(t, job) != want {
			t.Errorf("DecodeJSON of %s gives another job, or %v", form, err)
		}
	}
	for form, source := range forms {
		t.Run(form, func(t *testing.T) { equal(t, toJSON(t, parse(t, source, jobspec.Options{}).Job), want) })
	}
}

func TestHowAVarFileWasSavedDoesNotMatter(t *testing.T) {
	job := parts{top: `variable "user" {}`, task: "user = var.user"}.source()
	for _, values := range []string{"user = <<END\npässword\nEND\n", "{\n\"user\": \"pässword\\n\"\n}\n"} {
		for _, source := range texttest.Saved(values) {
			equal(t, firstTask(parse(t, job, jobspec.Options{VarFiles: []jobspec.VarFile{{Name: "vars", Source: source}}})).User, "pässword\n")
		}
		_, err := jobspec.Parse("job.hcl", job, jobspec.Options{VarFiles: []jobspec.VarFile{{Name: "vars", Source: texttest.Latin1(values)}}})
		mentions(t, err, "vars:2: this line is not UTF-8")
	}
	_, err := jobspec.Parse("job.hcl", job, jobspec.Options{Vars: []string{"user=p\xe4ssword"}})
	mentions(t, err, "-var user: the value is not UTF-8")
}

func TestAnErrorInAVarFileQuotesNoValue(t *testing.T) {
	job := parts{top: `variable "password" { default = "" }`}.source()
	options := jobspec.Options{VarFiles: []jobspec.VarFile{{Name: "vars", Source: []byte(`pasword = "hunter2"`)}}}
	_, err := jobspec.Parse("job.hcl", job, options)
	equal(t, fmt.Sprint(err), `vars:1: the job declares no variable "pasword"; did you mean "password"?`)

	options.AllowUndeclared = true
	parse(t, job, options)
}

func TestAJobInLatin1OrWithASecondObjectIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		"job \"j\" {\nname = \"pässword\"\n}":      ":2: this line is not UTF-8",
		"{\"ID\": \"j\",\n\"Name\": \"pässword\"}": ":2: this line is not UTF-8",
		"{\"ID\": \"a\"}\n{\"ID\": \"b\"}":         ":2: invalid JSON",
	} {
		_, err := jobspec.Parse("job", texttest.Latin1(source), jobspec.Options{})
		mentions(t, err, "job"+want)
	}
}

func TestFilesAreReadBesideTheJobButNeverInTheSandbox(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "motd"), []byte("${kept}"), 0o600); err != nil {
		t.Fatal(err)
	}
	name := filepath.Join(dir, "job.hcl")
	file, err := jobspec.Parse(name, parts{task: `user = file("motd")`}.source(), jobspec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, firstTask(file).User, "${kept}")
	for _, call := range []string{`file("motd")`, `filebase64("motd")`, `fileexists("motd")`, `fileset(".", "*")`, `abspath(".")`, `pathexpand("~")`} {
		_, err := jobspec.Parse(name, parts{task: "user = " + call}.source(), jobspec.Options{Sandbox: true})
		mentions(t, err, "files cannot be read through the API")
	}
}

func TestJSON(t *testing.T) {
	for _, source := range []string{
		`{"ID": "j"}`,
		`{"Job": {"ID": "j"}}`,
		`{"Job": {"id": "j", "VaultToken": "", "TaskGroups": [{"Services": [{"Namespace": "default"}]}]}, "EnforceIndex": true}`,
	} {
		if job, err := jobspec.DecodeJSON([]byte(source)); err != nil || *job.ID != "j" {
			t.Errorf("%s: %v", source, err)
		}
	}
	for source, want := range map[string]string{
		`{"Job": {"TaskGroups": [{"Cuont": 2}]}}`: `TaskGroups[0].Cuont: unknown field; did you mean "Count"?`,
		"{\n" + `"Priority": "high"}`:             "JSON:2: Job.Priority: found a JSON string where int belongs",
		`{"ID": "j"} {}`:                          "invalid JSON",
		`{`:                                       "invalid JSON",
		`{}`:                                      "there is no job",
		`{"Job": null}`:                           "there is no job",
	} {
		_, err := jobspec.DecodeJSON([]byte(source))
		mentions(t, err, want)
	}
}
