package nomad_test

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

// environmentCase is a job whose task t prints its environment and its arguments.
type environmentCase struct {
	kind string // batch by default
	edit func(job *api.Job, group *api.TaskGroup, task *api.Task)
	args []string
	// dispatch is the meta that a parameterized job is dispatched with.
	dispatch map[string]string
}

type texts = map[string]string

// environmentCases has no meta that refers to meta, and no env that refers to env. Nomad resolves those or not by
// chance, from one run to the next.
func environmentCases() map[string]environmentCase {
	return map[string]environmentCase{
		"service":  {kind: api.JobTypeService},
		"system":   {kind: api.JobTypeSystem},
		"sysbatch": {kind: api.JobTypeSysbatch},
		"periodic": {edit: func(job *api.Job, _ *api.TaskGroup, _ *api.Task) {
			job.Periodic = &api.PeriodicConfig{Specs: []string{"0 0 1 1 *"}}
		}},
		"dispatch": {
			edit: func(job *api.Job, group *api.TaskGroup, task *api.Task) {
				job.ParameterizedJob = &api.ParameterizedJobConfig{
					MetaRequired: []string{"required"},
					MetaOptional: []string{"omitted", "my-omitted", "job", "group", "task", "given", "given-group", "given-task", "emptied", "text"},
				}
				job.Meta = texts{"job": "job", "group": "job", "task": "job", "given": "job", "emptied": "job"}
				group.Meta = texts{"group": "group", "given-group": "group"}
				task.Meta = texts{"task": "task", "given-task": "task"}
				task.Env = texts{"OMITTED": "[${NOMAD_META_omitted}]", "TEXT": "${NOMAD_META_text}"}
			},
			args: []string{"[${NOMAD_META_omitted}]", "${NOMAD_META_text}"},
			dispatch: texts{
				"required": "r", "given": "dispatch", "given-group": "dispatch", "given-task": "dispatch", "emptied": "",
				"text": "${HOME} ${node.class} $(id)",
			},
		},
		"resources": {edit: func(job *api.Job, _ *api.TaskGroup, task *api.Task) {
			job.Name = new("another name")
			task.Resources = &api.Resources{CPU: new(123), MemoryMB: new(45), MemoryMaxMB: new(67)}
		}},
		"identity": {edit: func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Identity = &api.WorkloadIdentity{Env: true} }},
		"ports": {
			edit: func(_ *api.Job, group *api.TaskGroup, task *api.Task) {
				group.Networks = []*api.NetworkResource{{
					ReservedPorts: []api.Port{{Label: "http", Value: 8101}, {Label: "Mixed_Case", Value: 8102, To: 80}, {Label: "my-port", Value: 8103}},
					DynamicPorts:  []api.Port{{Label: "dynamic"}, {Label: "mapped", To: 81}, {Label: "same", To: -1}},
				}}
				task.Env = texts{"CLEAN": "${NOMAD_PORT_my_port}", "DASHED": "${NOMAD_PORT_my-port}"}
			},
			args: []string{"${NOMAD_PORT_my_port}", "${NOMAD_ADDR_http}"},
		},
		"task-ports": {edit: func(_ *api.Job, group *api.TaskGroup, task *api.Task) {
			other := oneTask("", "", "/bin/true").TaskGroups[0].Tasks[0]
			other.Name, other.Resources.Networks = "the-other", []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "db", Value: 8111}}}}
			task.Resources.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "my-own", Value: 8112}}}}
			group.Tasks = append(group.Tasks, other)
		}},
		"meta": {edit: func(job *api.Job, group *api.TaskGroup, task *api.Task) {
			job.Meta = texts{"job": "job", "group": "job", "task": "job", "my-key": "1", "a.b": "2", "Mixed": "3", "ünï key": "4", "empty": ""}
			group.Meta = texts{"group": "group", "task": "group", "on-${meta.rack}": "5"}
			task.Meta = texts{"task": "task", "node": "${node.unique.name} ${meta.rack} ${attr.kernel.name}", "unknown": "${none} ${meta.none}"}
		}},
		"meta-references": {edit: func(job *api.Job, _ *api.TaskGroup, task *api.Task) {
			job.Meta = texts{"a": "${node.class}", "index": "${NOMAD_ALLOC_INDEX}", "env": "${WORD}", "home": "${HOME}"}
			task.Env = texts{"WORD": "word", "FROM_META": "${NOMAD_META_a}"}
		}},
		"names": {
			edit: func(_ *api.Job, _ *api.TaskGroup, task *api.Task) {
				task.Env = texts{
					"log-level": "a", "log_level": "b", "a.b": "c", "with space": "d", "ünï": "e", "1st": "f", "A[0]:x/y": "g",
					"ON_${meta.rack}": "h", "LINES": "a\nb", "EMPTY": "", "NOMAD_DC": "mine", "NOMAD_my-own": "i", "NOMAD_ALLOC_DIR": "/mine",
				}
			},
			args: []string{"${log-level}", "${log_level}", `${env["with space"]}`, "${a.b}", "${NOMAD_DC}", "$${EMPTY}", "$EMPTY"},
		},
		"references": {
			edit: func(_ *api.Job, _ *api.TaskGroup, task *api.Task) {
				task.Env = texts{
					"CACHE": "${HOME}/c", "PATH": "${PATH}:/opt", "DIR": "${NOMAD_TASK_DIR}", "UNKNOWN": "${none} ${attr.none} $HOME ${HOME:-a} ${",
					"NODE": "${node.unique.id} ${node.pool} ${node.region} ${node.datacenter}", "ESCAPED": "$${HOME}", "SELF": "${SELF}",
				}
			},
			args: []string{"${HOME}", "${CACHE}", "${PATH}", "${LANG}", "${meta.rack}", "${attr.unique.network.ip-address}"},
		},
		"user": {
			edit: func(_ *api.Job, _ *api.TaskGroup, task *api.Task) {
				task.User, task.Env = "root", texts{"WHO": "${USER}"}
			},
		},
		"hook": {edit: func(_ *api.Job, group *api.TaskGroup, task *api.Task) {
			main := oneTask("", "", "/bin/true").TaskGroups[0].Tasks[0]
			main.Name, main.Meta, main.Env = "main", texts{"others": "1"}, texts{"OTHERS": "1"}
			task.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPoststop}
			group.AddTask(main)
		}},
		"denied": {edit: func(_ *api.Job, _ *api.TaskGroup, task *api.Task) {
			task.Config["denied_envvars"] = []string{"LAN*", "NOMAD_JOB_*"}
		}},
		"template": {
			edit: func(_ *api.Job, _ *api.TaskGroup, task *api.Task) {
				task.Env = texts{"BOTH": "env", "FROM_TEMPLATE": "${PLAIN}"}
				task.Templates = []*api.Template{{DestPath: new("local/env"), Envvars: new(true), EmbeddedTmpl: new(`
# a comment
PLAIN=a b # and another
export QUOTED="a\n\"b\"" 
SINGLE='a\n'
BOTH=template
REFERENCE=${NOMAD_DC}
a.b/c=1
NOMAD_REGION=mine
EMPTY=
`)}}
			},
			args: []string{"${PLAIN}", "${BOTH}"},
		},
	}
}

// TestEnvironments compares each variable of each case. A difference that the plain batch job has too is one case.
func TestEnvironments(t *testing.T) {
	t.Parallel()
	portVariable := regexp.MustCompile(`^NOMAD_(IPv4|HOST_(IP|PORT|ADDR)|ALLOC_PORT)_`)
	plainNomad, plainCaravan := observe(t, func(t *testing.T, p *product) texts { return p.environmentOf(t, "plain", environmentCase{}) })
	for _, name := range namesOf(plainNomad, plainCaravan) {
		compare(t, "environment: "+name, valueOf(plainNomad, name), valueOf(plainCaravan, name))
	}
	for id, c := range environmentCases() {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			onNomad, onCaravan := observe(t, func(t *testing.T, p *product) texts { return p.environmentOf(t, id, c) })
			var morePorts []string
			for _, name := range namesOf(onNomad, onCaravan) {
				nomad, caravan := valueOf(onNomad, name), valueOf(onCaravan, name)
				switch {
				case nomad == notSet && portVariable.MatchString(name):
					morePorts = append(morePorts, name)
				case nomad != valueOf(plainNomad, name) || caravan != valueOf(plainCaravan, name):
					compare(t, "environment of "+id+": "+name, nomad, caravan)
				}
			}
			compare(t, "environment of "+id+": more variables for ports", "", strings.Join(morePorts, " "))
		})
	}
}

func TestAReferenceThatNamesNothing(t *testing.T) {
	t.Parallel()
	onNomad, onCaravan := observe(t, func(t *testing.T, p *product) string {
		const id = "unknown-reference"
		p.launch(t, oneTask(id, api.JobTypeBatch, "/bin/sh", "-c", "own=1; echo ${own} > out; "+p.publish("out", id)), nil)
		text, err := p.awaitFile(t, api.DefaultNamespace, id, id)
		if err != nil {
			return "fails"
		}
		return text
	})
	compare(t, "environment: a reference in config that names nothing", onNomad, onCaravan)
}

func namesOf(a, b texts) []string {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return slices.Sorted(maps.Keys(all))
}

const notSet = "not set"

func valueOf(environment texts, name string) string {
	if value, set := environment[name]; set {
		return "=" + value
	}
	return notSet
}

// environmentOf runs a case. Its arguments are among the variables, as $1 and so on.
func (p *product) environmentOf(t *testing.T, id string, c environmentCase) texts {
	id = "env-" + id
	// A shell drops the variables whose names it cannot use, but /proc has them as they were given.
	script := `{ cat /proc/$$/environ; n=0; for arg; do n=$((n+1)); printf '$%d=%s\0' $n "$arg"; done; } > local/out; ` +
		p.publish("local/out", id) + "; exec sleep 7200"
	job := oneTask(id, cmp.Or(c.kind, api.JobTypeBatch), "/bin/sh", append([]string{"-c", script, "sh"}, c.args...)...)
	if c.edit != nil {
		c.edit(job, job.TaskGroups[0], job.TaskGroups[0].Tasks[0])
	}
	running := p.launch(t, job, c.dispatch)
	text, err := p.awaitFile(t, api.DefaultNamespace, running, id)
	harness.Must(t, err)
	_, _, err = p.api.Jobs().Deregister(running, true, nil)
	harness.Must(t, err)

	// What is picked afresh for each run: a child's ID, a dynamic port, and a token.
	text = regexp.MustCompile(`-\d{10}(-[0-9a-f]{8})?`).ReplaceAllString(text, "-SUFFIX")
	text = regexp.MustCompile(`\b[23]\d{4}\b`).ReplaceAllString(text, "PORT")
	text = regexp.MustCompile(`NOMAD_TOKEN=[^\x00]+`).ReplaceAllString(text, "NOMAD_TOKEN=TOKEN")
	environment := texts{}
	for variable := range strings.SplitSeq(strings.TrimSuffix(text, "\x00"), "\x00") {
		name, value, _ := strings.Cut(variable, "=")
		environment[name] = value
	}
	return environment
}

// launch submits a job, and returns the ID of the one that runs: its own, or that of a child.
func (p *product) launch(t *testing.T, job *api.Job, meta texts) string {
	jobs := p.api.Jobs()
	_, _, err := jobs.Register(job, nil)
	harness.Must(t, err)
	switch {
	case job.ParameterizedJob != nil:
		child, _, err := jobs.Dispatch(*job.ID, meta, nil, "", nil)
		harness.Must(t, err)
		return child.DispatchedJobID
	case job.Periodic != nil:
		evalID, _, err := jobs.PeriodicForce(*job.ID, nil)
		harness.Must(t, err)
		eval, _, err := p.api.Evaluations().Info(evalID, nil)
		harness.Must(t, err)
		return eval.JobID
	default:
		return *job.ID
	}
}
