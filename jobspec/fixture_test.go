package jobspec_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"caravan/jobspec"
	"caravan/model"
)

// drivers accepts any config but one that asks for a fault.
func drivers() jobspec.Drivers {
	check := func(config json.RawMessage) ([]string, error) {
		if strings.Contains(string(config), "faulty") {
			return []string{"a doubtful option"}, errors.New("a faulty option")
		}
		return nil, nil
	}
	return jobspec.Drivers{
		model.RawExec: {CheckConfig: check},
		model.Docker:  {CheckConfig: check, Traits: model.DriverTraits{OwnNetwork: true, Mounts: true}},
	}
}

// parts is a job of one group and one task, with extra lines at each level. A | stands for a line break.
type parts struct{ top, job, group, task, driver string }

func (p parts) source() []byte {
	text := fmt.Sprintf(`%s|job "j" {|%s|group "g" {|%s|task "t" {|driver = %q|%s|}|}|}|`,
		p.top, p.job, p.group, cmp.Or(p.driver, "docker"), p.task)
	return []byte(strings.ReplaceAll(text, "|", "\n"))
}

func parse(t testing.TB, source []byte, opts jobspec.Options) *jobspec.File {
	t.Helper()
	file, err := jobspec.Parse("testdata/job.hcl", source, opts)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func compile(t testing.TB, job *api.Job) *model.Job {
	t.Helper()
	compiled, _, err := jobspec.Compile(job, drivers())
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func (p parts) compile(t testing.TB) *model.Job {
	t.Helper()
	return compile(t, parse(t, p.source(), jobspec.Options{}).Job)
}

func shopSource(t testing.TB) []byte {
	t.Helper()
	source, err := os.ReadFile("testdata/shop.nomad.hcl")
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func shop(t testing.TB) *api.Job {
	t.Helper()
	return parse(t, shopSource(t), jobspec.Options{}).Job
}

func readBack(t testing.TB, job *model.Job) *api.Job {
	t.Helper()
	out, err := jobspec.ReadBack(job)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func toJSON(t testing.TB, value any) string {
	t.Helper()
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(out.String())
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func mentions(t testing.TB, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("want %q in:\n%.2000v", want, got)
		}
	}
}
