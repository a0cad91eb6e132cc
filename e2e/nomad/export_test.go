package nomad_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// TestTheDocsScriptsCarryJobsAndVariablesOver runs the two scripts of docs/guides/from-nomad.md as they stand. They take all
// that a cluster has, so they get agents of their own.
func TestTheDocsScriptsCarryJobsAndVariablesOver(t *testing.T) {
	t.Parallel()
	rig.NeedProgram(t, "jq")
	sharedNomad, sharedCaravan := both(t)
	nomad, caravan := &product{name: "nomad", binary: sharedNomad.binary}, &product{name: "caravan", binary: sharedCaravan.binary}
	for p, start := range map[*product]func() error{nomad: nomad.startNomad, caravan: caravan.startCaravan} {
		t.Cleanup(func() { harness.Must(t, p.remove(t.Failed())) })
		harness.Must(t, start())
	}
	harness.Must(t, nomad.run("namespace", "apply", "staging").Err())
	harness.Must(t, nomad.run("namespace", "apply", "empty").Err())
	for _, namespace := range []string{"default", "staging"} {
		for _, name := range []string{"web", "web-2"} {
			harness.Must(t, nomad.run("var", "put", "-namespace", namespace, "nomad/jobs/"+name, "db.password=pä$$ \"word\"\n"+name).Err())
			run := nomad.command("job", "run", "-detach", "-namespace", namespace, "-")
			run.Stdin = strings.NewReader(fmt.Sprintf(jobToExport, name))
			harness.Must(t, nomad.exec(run).Err())
		}
	}

	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "guides", "from-nomad.md"))
	harness.Must(t, err)
	_, section, _ := strings.Cut(string(page), "## Carrying jobs and variables over")
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, 2)
	var folder string
	for _, shell := range []string{"sh", "bash"} {
		folder = t.TempDir()
		runScript(t, nomad, "nomad", shell, folder, scripts[0][1])
		if files, _ := filepath.Glob(folder + "/export/*/*.json"); len(files) != 8 {
			t.Fatalf("%s exports %q, and not four jobs and four variables", shell, files)
		}
	}
	runScript(t, caravan, "agent", "sh", folder, scripts[1][1])
	if diff := cmp.Diff(jobsAndVariablesOf(t, nomad), jobsAndVariablesOf(t, caravan)); diff != "" {
		t.Errorf("(-Nomad +Caravan)\n%s", diff)
	}
}

const jobToExport = `job %q {
  type = "batch"
  parameterized {}
  task "t" {
    driver = "raw_exec"
    config { command = "/bin/true" }
  }
}`

// runScript runs a script in which a product's binary has a name. It comes through a pipe, as it would over ssh, so a
// command that reads the standard input takes the rest of the script.
func runScript(t *testing.T, p *product, name, shell, folder, script string) {
	t.Helper()
	bin := t.TempDir()
	harness.Must(t, os.Symlink(p.binary, filepath.Join(bin, name)))
	cmd := exec.Command(shell)
	cmd.Dir, cmd.Env, cmd.Stdin = folder, p.command().Env, strings.NewReader("PATH="+bin+":$PATH\n"+script+"echo the end\n")
	if result := p.exec(cmd); result.Code != 0 || strings.Contains(result.Stderr, "Error") || !strings.HasSuffix(result.Stdout, "the end\n") {
		t.Fatalf("%s\n%s", script, result)
	}
}

func jobsAndVariablesOf(t *testing.T, p *product) (all []string) {
	t.Helper()
	everywhere := &api.QueryOptions{Namespace: api.AllNamespacesNamespace}
	jobs, _, err := p.api.Jobs().List(everywhere)
	harness.Must(t, err)
	for _, job := range jobs {
		all = append(all, fmt.Sprint("job ", job.Namespace, "/", job.ID, " ", job.Type))
	}
	variables, _, err := p.api.Variables().List(everywhere)
	harness.Must(t, err)
	for _, listed := range variables {
		v, _, err := p.api.Variables().Read(listed.Path, &api.QueryOptions{Namespace: listed.Namespace})
		harness.Must(t, err)
		all = append(all, fmt.Sprintf("variable %s/%s %q", v.Namespace, v.Path, v.Items))
	}
	slices.Sort(all)
	return all
}
