package nomad_test

import (
	"embed"
	"fmt"
	"maps"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/Masterminds/sprig/v3"
	"github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// templateSpace is the namespace of all that templates read, so that no other test's variables and services show.
const templateSpace = "templates"

// templateFiles has a case in each line. Those that are known to differ are in the files differ-*.txt.
//
//go:embed testdata/templates
var templateFiles embed.FS

func templatesOf(set string) []string {
	text, err := templateFiles.ReadFile("testdata/templates/" + set + ".txt")
	if err != nil {
		panic(err) // the names are constants
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// templateCases returns the names of a file's cases, for the list of known differences.
func templateCases(set string) []string { return prefixed("template: ", templatesOf(set)...) }

func prefixed(prefix string, names ...string) (all []string) {
	for _, name := range names {
		all = append(all, prefix+name)
	}
	return all
}

// TestTemplates renders each case on both. Two that both fail are alike, whatever their errors say.
func TestTemplates(t *testing.T) {
	t.Parallel()
	both(t)
	consul := rig.NeedProgram(t, "consul")
	observe(t, func(t *testing.T, p *product) bool {
		p.populate(t, consul)
		return true
	})
	files, err := templateFiles.ReadDir("testdata/templates")
	harness.Must(t, err)
	sets := map[string][]string{"sprig-names": everySprigFunction()}
	for _, file := range files {
		set := strings.TrimSuffix(file.Name(), ".txt")
		sets[set] = templatesOf(set)
	}
	for name, cases := range sets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onNomad, onCaravan := observe(t, func(t *testing.T, p *product) []string { return p.renderEach(t, name, cases) })
			for i, text := range cases {
				compare(t, "template: "+text, onNomad[i], onCaravan[i])
			}
		})
	}
}

// everySprigFunction names each function of sprig that Nomad has, in a branch that is not taken. Both products have them from the
// same library, so what matters is that they are there.
func everySprigFunction() (cases []string) {
	functions := sprig.HermeticTxtFuncMap()
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		cases = append(cases, "{{if 0}}{{sprig_"+name+strings.Repeat(" .", reflect.TypeOf(functions[name]).NumIn())+"}}{{end}}")
	}
	return cases
}

// renderEach returns the output of each case, or "fails". To save tasks they are all in one template, a line each.
// An error gives its line, and that case is left out of the next try.
func (p *product) renderEach(t *testing.T, set string, cases []string) []string {
	const separator = "\n---\n"
	line := regexp.MustCompile(`(?:text|template: ):(\d+).*`)
	failed := map[int]bool{}
	for {
		var data strings.Builder
		for i, text := range cases {
			if failed[i] {
				text = "fails"
			}
			fmt.Fprintf(&data, "%s{{%q -}}\n", text, separator)
		}
		output, err := p.render(t, fmt.Sprintf("%s-%d", set, len(failed)), data.String())
		if err == nil {
			return strings.Split(output, separator)
		}
		message := strings.ReplaceAll(err.Error(), "[redacted]", "") // Nomad finds an empty item between all letters
		found := line.FindStringSubmatch(message)
		if found == nil {
			t.Fatalf("the error names no line: %v", err)
		}
		number, _ := strconv.Atoi(found[1])
		if failed[number-1] {
			t.Fatalf("the error names a line that was left out: %v", err)
		}
		failed[number-1] = true
		t.Logf("%s fails: %q", cases[number-1], found[0])
	}
}

func (p *product) render(t *testing.T, id, data string) (string, error) {
	job := oneTask(id, api.JobTypeBatch, "/bin/sh", "-c", p.publish("local/out", id))
	job.Namespace, job.Meta = new(templateSpace), map[string]string{"my-key": "meta"}
	task := job.TaskGroups[0].Tasks[0]
	task.Env = map[string]string{"WORD": "word", "EMPTY": "", "log-level": "debug"}
	task.Templates = []*api.Template{{EmbeddedTmpl: &data, DestPath: new("local/out")}}
	if strings.Contains(data, "{{file ") { // a file that is there before any template is rendered
		first := oneTask("", "", "/bin/sh", "-c", "mkdir -p ../t/local; printf content > ../t/local/in").TaskGroups[0].Tasks[0]
		first.Name, first.Lifecycle = "first", &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
		job.TaskGroups[0].AddTask(first)
	}
	if _, _, err := p.api.Jobs().Register(job, nil); err != nil {
		return "", err
	}
	return p.awaitFile(t, templateSpace, id, id)
}

// populate gives a product the variables, keys and services that the cases read. For Nomad, keys and some of the
// services are in a Consul on its host.
func (p *product) populate(t *testing.T, consul string) {
	_, err := p.api.Namespaces().Register(&api.Namespace{Name: templateSpace}, nil)
	harness.Must(t, err)
	variables := map[string]api.VariableItems{
		"nomad/jobs":    {"a": "one", "b": "x,y", "empty": "", "n": "7", "json": `{"k":[1,2]}`, "lines": "l1\nl2\n", "my-key": `q"<`},
		"consul/app":    {"port": "80", "app.yml": "x: 1", "empty": ""},
		"consul/app/db": {"host": "pg", "user": "me"},
		"consul/apple":  {"kind": "fruit"},
	}
	for path, items := range variables {
		_, _, err := p.api.Variables().Create(&api.Variable{Namespace: templateSpace, Path: path, Items: items}, &api.WriteOptions{Namespace: templateSpace})
		harness.Must(t, err)
	}
	job := oneTask("provider", api.JobTypeService, "/bin/sleep", "7200")
	job.Namespace = new(templateSpace)
	group := job.TaskGroups[0]
	group.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "a", Value: 8001}, {Label: "b", Value: 8002}, {Label: "c", Value: 8003}}}}
	group.Services = []*api.Service{
		{Provider: "nomad", Name: "web", PortLabel: "a", Tags: []string{"z", "v1.0", "a=1"}, Meta: map[string]string{"shard": "1"}},
		{Provider: "nomad", Name: "web", PortLabel: "b", Tags: []string{"z"}, Meta: map[string]string{"shard": "20"}},
		{Provider: "nomad", Name: "db-main", PortLabel: "c"},
	}
	_, _, err = p.api.Jobs().Register(job, nil)
	harness.Must(t, err)
	harness.Until(t, "the services", func() error {
		web, _, err := p.api.Services().Get("web", &api.QueryOptions{Namespace: templateSpace})
		db, _, _ := p.api.Services().Get("db-main", &api.QueryOptions{Namespace: templateSpace})
		if err != nil {
			return err
		}
		return harness.Equal(len(web)+len(db), len(group.Services))
	})
	if p.name == "nomad" {
		p.startConsul(t, consul, variables, group)
	}
}

// startConsul runs a Consul that holds what Caravan has built in: the keys under consul/, and the group's services.
func (p *product) startConsul(t *testing.T, binary string, variables map[string]api.VariableItems, group *api.TaskGroup) {
	consul := func(args ...string) *exec.Cmd {
		cmd := p.command(args...)
		cmd.Path = binary
		return cmd
	}
	server := consul("agent", "-dev", "-node=n1", "-bind="+p.host.Addr.String(), "-node-meta=rack:r1", "-hcl=disable_update_check=true")
	harness.Must(t, p.host.Start(server))
	go func() { _ = server.Wait() }() // it ends with its host
	for path, items := range variables {
		for name, value := range items {
			if folder, isKey := strings.CutPrefix(path, "consul/"); isKey {
				harness.Until(t, "Consul to take a key", func() error { return p.exec(consul("kv", "put", folder+"/"+name, value)).Err() })
			}
		}
	}
	for i, s := range group.Services {
		args := []string{
			"services", "register", "-id=" + s.PortLabel, "-name=" + s.Name, "-address=" + p.host.Addr.String(),
			"-port=" + strconv.Itoa(group.Networks[0].ReservedPorts[i].Value),
		}
		for _, tag := range s.Tags {
			args = append(args, "-tag="+tag)
		}
		for key, value := range s.Meta {
			args = append(args, "-meta="+key+"="+value)
		}
		harness.Must(t, p.exec(consul(args...)).Err())
	}
	harness.Until(t, "Consul's catalog", func() error { return harness.Contains(p.exec(consul("catalog", "services")).Stdout, "db-main") })
}
