package taskenv

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"caravan/model"
)

func newScope() Scope {
	task := &model.Task{Name: "web", Driver: model.RawExec, Resources: model.TaskResources{CPU: 100, MemoryMB: 64}}
	key := model.JobKey{Namespace: "shop", ID: "site"}
	return Scope{
		Task: task, AllocDir: "/data/id",
		Node: &model.NodeState{Control: &model.NodeControl{}, Node: &model.Node{
			Name: "n1", Datacenter: "dc1", Attributes: map[string]string{"cpu.arch": "arm64"},
			Total: model.Resources{CPU: 8000, Cores: 8},
		}},
		Alloc: &model.Alloc{
			Placement: &model.Placement{ID: "0123456789", Job: key, Group: "front", Index: 3},
			Spec:      &model.Job{Key: key, Name: "Site", Groups: []*model.Group{{Name: "front", Tasks: []*model.Task{task}}}},
			Report:    &model.Report{},
		},
	}
}

func expectVars(t *testing.T, s Scope, want ...string) {
	t.Helper()
	vars := New(s).vars
	for _, variable := range want {
		if name, value, _ := strings.Cut(variable, "="); vars[name] != value {
			t.Errorf("%s is %q, want %q", name, vars[name], value)
		}
	}
}

func TestPlainTask(t *testing.T) {
	want := strings.Fields(`NOMAD_ALLOC_DIR=/data/id/alloc NOMAD_ALLOC_ID=0123456789 NOMAD_ALLOC_INDEX=3
		NOMAD_ALLOC_NAME=site.front[3] NOMAD_CPU_LIMIT=100 NOMAD_DC=dc1 NOMAD_GROUP_NAME=front NOMAD_JOB_ID=site
		NOMAD_JOB_NAME=Site NOMAD_MEMORY_LIMIT=64 NOMAD_NAMESPACE=shop NOMAD_REGION=global
		NOMAD_SECRETS_DIR=/data/id/web/secrets NOMAD_SHORT_ALLOC_ID=01234567 NOMAD_TASK_DIR=/data/id/web/local
		NOMAD_TASK_NAME=web`)
	if diff := cmp.Diff(want, New(newScope()).List()); diff != "" {
		t.Error(diff)
	}
}

func TestContainerWithAnIdentity(t *testing.T) {
	s := newScope()
	s.Task.Driver = model.Docker
	s.Task.Identity = model.Identity{File: true}
	expectVars(t, s, "NOMAD_ALLOC_DIR=/alloc", "NOMAD_TASK_DIR=/local", "NOMAD_UNIX_ADDR=unix:///secrets/api.sock", "NOMAD_TOKEN=")
	s.Tokens = map[string]string{"NOMAD_TOKEN": "token"}
	expectVars(t, s, "NOMAD_TOKEN=token")
}

func TestPorts(t *testing.T) {
	s := newScope()
	v4, v6 := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
	s.Address = netip.MustParseAddr("172.26.64.2")
	s.Alloc.Report.Grant.Ports = []model.PortBinding{
		{Label: "my-port", IP: v4, Port: 20001, To: 80}, {Label: "own", Task: "web", IP: v6, Port: 20002}, {Label: "sql", Task: "db", IP: v4, Port: 20003},
	}
	expectVars(t, s, "NOMAD_PORT_my_port=80", "NOMAD_HOST_PORT_my_port=20001", "NOMAD_ALLOC_PORT_my_port=80",
		"NOMAD_ADDR_my_port=192.0.2.1:20001", "NOMAD_HOST_IP_my_port=192.0.2.1", "NOMAD_ALLOC_ADDR_my_port=172.26.64.2:80",
		"NOMAD_PORT_own=20002", "NOMAD_ADDR_own=[2001:db8::1]:20002", "NOMAD_IPv6_own=2001:db8::1", "NOMAD_PORT_db_sql=20003", "NOMAD_PORT_sql=")
	if got := New(s).Expand("${NOMAD_PORT_my-port}"); got != "80" {
		t.Errorf("by its label, the port is %q", got)
	}
}

func TestWhatOverridesWhat(t *testing.T) {
	s := newScope()
	s.Inherited = func(*model.Task) []string { return []string{"PATH=/bin"} }
	job := s.Alloc.Spec
	job.Parameterized, job.Dispatch, job.Parent = &model.Parameterized{MetaOptional: []string{"input"}}, &model.Dispatch{}, "parent"
	job.Meta = map[string]string{"a": "job", "b": "job", "c": "job", "input": "dispatched", "my-key": "${attr.cpu.arch}"}
	job.Groups[0].Meta = map[string]string{"b": "group", "c": "group"}
	s.Task.Meta = map[string]string{"c": "task", "input": "default"}
	s.Task.Env = map[string]string{
		"NOMAD_REGION": "mine", "URL": "${HOST}/${NOMAD_META_c}", "HOST": "${node.unique.name}", "T": "env",
		"PATH": "${PATH}:/opt", "LEFT": "${meta.none}${NOPE}", "my-var": "1",
	}
	s.Rendered = map[string]string{"T": "${NOMAD_DC}"}
	expectVars(t, s, "NOMAD_META_a=job", "NOMAD_META_B=group", "NOMAD_META_c=task", "NOMAD_META_input=dispatched",
		"NOMAD_META_MY_KEY=arm64", "NOMAD_JOB_PARENT_ID=parent", "NOMAD_REGION=mine", "URL=n1/task", "T=${NOMAD_DC}",
		"PATH=/bin:/opt", "LEFT=${meta.none}${NOPE}", "my-var=1", "my_var=")
}

func TestWhatTheDriverAddsCanBeReferredTo(t *testing.T) {
	s := newScope()
	s.Inherited = func(*model.Task) []string { return []string{"HOME=/root", "LANG=C", "A=b=c"} }
	s.Task.Env = map[string]string{"CACHE": "${HOME}/c", "LANG": "de", "WHERE": "${LANG}"}
	expectVars(t, s, "CACHE=/root/c", "WHERE=de", "HOME=")
	env := New(s)
	if got := env.Expand("${HOME} ${A} ${LANG} ${HOME:-x}"); got != "/root b=c de ${HOME:-x}" {
		t.Errorf("got %q", got)
	}
	if all := env.WithProperties(); all["HOME"] != "/root" || all["LANG"] != "de" {
		t.Errorf("templates see %q", all)
	}
}

func TestADispatchBeatsDefaultsOnlyWithWhatItSupplied(t *testing.T) {
	s := newScope()
	s.Inherited = func(*model.Task) []string { return []string{"HOME=/root"} }
	job := s.Alloc.Spec
	job.Parameterized = &model.Parameterized{MetaOptional: []string{"given", "default", "none"}}
	job.Dispatch = &model.Dispatch{OmittedMeta: []string{"default", "none"}}
	job.Meta = map[string]string{"given": "${NOMAD_META_given} ${NOMAD_META_default} ${HOME} ${NOMAD_DC}", "default": "job"}
	s.Task.Meta = map[string]string{"given": "task", "default": "task", "uses": "<${NOMAD_META_none}${NOMAD_META_given}>"}
	const given = "${NOMAD_META_given} ${NOMAD_META_default} ${HOME} dc1"
	expectVars(t, s, "NOMAD_META_given="+given, "NOMAD_META_default=task", "NOMAD_META_uses=<"+given+">")
	if env := New(s); env.Err() != nil || env.Expand("[${NOMAD_META_none}${NOMAD_META_NONE}]") != "[]" {
		t.Errorf("got %v, %q", env.Err(), env.List())
	}
}

// Each variable refers to the next, in any order of names. The last is plain, or refers to an earlier one.
func TestAChainIsResolvedAndACycleRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, block, prefix := newScope(), map[string]string{}, ""
		if rapid.Bool().Draw(t, "meta") {
			s.Task.Meta, prefix = block, metaPrefix
		} else {
			s.Task.Env = block
		}
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-z][a-z-]?`), 2, 9, rapid.ID).Draw(t, "names")
		last := len(names) - 1
		for i, name := range names[:last] {
			block[name] = "${" + prefix + names[i+1] + "}+"
		}
		block[names[last]] = "${NOMAD_DC}"
		if env := New(s); env.Err() != nil || env.Expand("${"+prefix+names[0]+"}") != "dc1"+strings.Repeat("+", last) {
			t.Fatalf("got %q, %v", env.List(), env.Err())
		}
		block[names[last]] = "${" + prefix + rapid.SampledFrom(names[:last]).Draw(t, "back") + "}"
		for _, err := range []error{New(s).Err(), Check(s.Alloc.Spec, s.Alloc.GroupSpec(), s.Task)} {
			if err == nil || !strings.Contains(err.Error(), "cycle") {
				t.Fatalf("got %v", err)
			}
		}
	})
}

func TestReferencesCannotFillTheMemory(t *testing.T) {
	s := newScope()
	s.Task.Env = map[string]string{"V0": "x"}
	for i := range 60 {
		s.Task.Env[fmt.Sprint("V", i+1)] = fmt.Sprintf("${V%d}${V%[1]d}", i)
	}
	if err := New(s).Err(); err == nil || !strings.Contains(err.Error(), "more than 1 MB") {
		t.Errorf("got %v", err)
	}
}

func TestExpandConfig(t *testing.T) {
	for text, want := range map[string]string{
		`${NOMAD_DC}-${node.unique.name}`: "dc1-n1",
		`${env["NOMAD_DC"]}`:              "dc1",
		`$${NOMAD_DC}`:                    "${NOMAD_DC}",
		`${X:-${NOMAD_DC}} ${} ${ $$`:     "${X:-dc1} ${} ${ $$",
	} {
		config, _ := json.Marshal(map[string][]string{"args": {text, "${", "}"}})
		var got map[string][]string
		if err := json.Unmarshal(New(newScope()).ExpandConfig(config), &got); err != nil || got["args"][0] != want {
			t.Errorf("%s becomes %q, %v", text, got, err)
		}
	}
}

func TestAnyValueStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newScope()
		value := strings.Join(rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{`"`, `\`, "${V}", "$${"}))).Draw(t, "value"), "")
		s.Rendered = map[string]string{"V": value}
		var got map[string]string
		if err := json.Unmarshal(New(s).ExpandConfig([]byte(`{"k":"<${V}>"}`)), &got); err != nil || got["k"] != "<"+value+">" {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestCoresInTheEnvironment(t *testing.T) {
	s := newScope()
	s.Task.Resources, s.Alloc.Report.Grant.CoreIDs = model.TaskResources{Cores: 4}, []int{7, 0, 1, 2}
	expectVars(t, s, "NOMAD_CPU_CORES=0-2,7", "NOMAD_CPU_LIMIT=4000")
}

func TestTasksThatRunTogetherShareNoCore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := newScope().Alloc
		group := a.GroupSpec()
		for i := range rapid.IntRange(1, 5).Draw(t, "tasks") {
			task := &model.Task{Name: fmt.Sprint(i), Resources: model.TaskResources{Cores: rapid.IntRange(0, 2).Draw(t, "cores")}}
			task.Hook = rapid.SampledFrom([]model.Hook{model.Main, model.Prestart, model.Poststart, model.Poststop}).Draw(t, "hook")
			task.Sidecar = (task.Hook == model.Prestart || task.Hook == model.Poststart) && rapid.Bool().Draw(t, "sidecar")
			group.Tasks = append(group.Tasks, task)
		}
		for core := range group.Needs().Cores {
			a.Report.Grant.CoreIDs = append(a.Report.Grant.CoreIDs, core)
		}
		phases := map[model.Hook]string{model.Prestart: "b", model.Main: "d", model.Poststart: "d", model.Poststop: "a"}
		taken := map[string]bool{}
		for _, task := range group.Tasks {
			cores, during := Cores(a, task), phases[task.Hook]
			if len(cores) != task.Resources.Cores {
				t.Fatalf("task %s gets %v", task.Name, cores)
			}
			if task.Hook == model.Prestart && task.Sidecar {
				during = "bd"
			}
			for _, phase := range during {
				for _, core := range cores {
					key := fmt.Sprint(phase, core)
					if taken[key] {
						t.Fatalf("task %s shares core %d", task.Name, core)
					}
					taken[key] = true
				}
			}
		}
	})
}
