package template

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"caravan/model"
)

func examplePaths() []string {
	return strings.Fields("nomad/jobs nomad/jobs/shop nomad/jobs/other consul consul/db consul/db/main consul/db2")
}

func dependencies(c *cluster, spec model.Template) []string {
	return slices.DeleteFunc(examplePaths(), func(path string) bool {
		return !DependsOn(spec, c.task.Workload, model.VariableKey{Namespace: "default", Path: path})
	})
}

func TestDependsOn(t *testing.T) {
	const allKeys = "consul consul/db consul/db/main consul/db2"
	const all = "nomad/jobs nomad/jobs/shop " + allKeys
	c := newCluster(t)
	for text, want := range map[string]string{
		`plain text about nomadVar "nomad/jobs"`:                        "",
		`{{ env "A" }} {{ range service "db" }}{{ end }}`:               "",
		`{{ with nomadVar "/nomad/jobs/shop/@default" }}{{ end }}`:      "nomad/jobs/shop",
		`{{ if false }}{{ else }}{{ (nomadVar "consul/db").a }}{{end}}`: "consul/db",
		`{{ define "x" }}{{ "db/host" | key }}{{ end }}`:                "consul/db",
		`{{ env "A" | keyOrDefault "host" }}`:                           "consul",
		`{{ ls "db" }}`:                                                 "consul/db",
		`{{ tree "db" }}`:                                               "consul/db consul/db/main",
		`{{ nomadVarList "consul/d" }}`:                                 "consul/db consul/db/main consul/db2",
		`{{ nomadVarList }}`:                                            all,
		`{{ key (env "A") }}`:                                           allKeys,
		`{{ $p := "db" }}{{ tree $p }}`:                                 allKeys,
		`{{ env "A" | nomadVar }}`:                                      all,
		`{{ unclosed`:                                                   all,
		``:                                                              all, // its text is in a file
	} {
		if got := strings.Join(dependencies(c, model.Template{Data: text}), " "); got != want {
			t.Errorf("%s depends on %q, want %q", text, got, want)
		}
	}
}

// A function that reads variables, and that callReads does not know, would let a deploy token choose a root's script.
func TestEveryFunctionThatReadsAVariableIsADependency(t *testing.T) {
	for function := range new(rendering).clusterFunctions() {
		for _, args := range []string{``, `"db"`, `"db/a"`, `"db/a" "b"`, `"consul/db"`, `"consul" "/db"`, `"nomad/jobs/shop"`} {
			spec := model.Template{Data: fmt.Sprintf("{{ %s %s }}", function, args), Destination: "local/out"}
			c := newCluster(t)
			output := func() string {
				r := &rendering{task: &c.task, reads: newReads(c, func() {}), budget: newBudget(t.Context())}
				defer r.reads.close()
				text, err := r.render(spec.Data, &spec)
				return fmt.Sprint(string(text), err, r.missing)
			}
			for _, path := range examplePaths() {
				before := output()
				c.put(path, "a=1", "db=2")
				if output() != before && !slices.Contains(dependencies(c, spec), path) {
					t.Errorf("%s reads %s, but is not said to", spec.Data, path)
				}
			}
		}
	}
}
