package template

import (
	"strings"
	"testing"

	"caravan/model"
)

func TestCheckRefusesWhatWouldFail(t *testing.T) {
	c := populated(t)
	for text, want := range map[string]string{
		`{{toUper "a"}}`:                         `function "toUper" not defined`,
		`{{secret "a" "b"}}`:                     "NAME=VALUE",
		"\n{{if}}":                               "text:2: missing value for if",
		"\n{{with 1}}{{env}}{{end}}":             "text:2:12: env: wrong number of arguments: want 1, got 0",
		`{{"a" | toUpper "b"}}`:                  "want 1, got 2",
		`{{print toUpper}}`:                      "want 1, got 0",
		`{{(nomadVar).a}}`:                       "want 1, got 0",
		`{{"a" | indent "2"}}`:                   `argument 1 is of the wrong type: want int, got "2"`,
		`{{keyOrDefault "a" 80}}`:                "argument 2 is of the wrong type",
		`{{template "none"}}`:                    `template "none" is not defined`,
		`{{"web|up" | service}}`:                 "is not of the form",
		`{{regexMatch "(" "a"}}`:                 "missing closing )",
		`{{file "../other/local/a"}}`:            "outside the task's folder",
		strings.Repeat("{{if 1}}", 2*maxActions): "more than 20000 actions",
	} {
		_, err := Check(model.Template{Data: text, Destination: "local/out"}, c.task.Workload, Vaults{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s\n got %v\nwant %q", text, err, want)
		}
		if _, err := c.render(text); err == nil {
			t.Errorf("%.80s is refused, but can be rendered", text)
		}
	}
}

func TestCheckOfSettings(t *testing.T) {
	for _, c := range []struct {
		spec model.Template
		want string
	}{
		{model.Template{Source: "${NOMAD_TASK_DIR}/in", Destination: "../alloc/data/out"}, ""},
		{model.Template{Data: "[[env `A`]] {{nope}}", LeftDelim: "[[", RightDelim: "]]", Destination: "out"}, ""},
		{model.Template{Data: "a", Destination: "local/"}, "is a folder"},
		{model.Template{Data: "a", Destination: "../other/out"}, "outside the task's folder"},
		{model.Template{Source: "../other/in", Destination: "out"}, "outside the task's folder"},
		{model.Template{Data: "A=1\nB", Env: true, Destination: "out"}, "line 2 of the output"},
	} {
		_, err := Check(c.spec, model.Workload{Task: "t"}, Vaults{})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.spec, err, c.want)
		}
	}
}

func TestCheckWarnsOfAVariableThatTheTaskMayNotRead(t *testing.T) {
	const text = `{{nomadVar "nomad/jobs/shop"}}{{nomadVar "other"}}{{nomadVarExists "other"}}{{nomadVar (env "A")}}`
	warnings, err := Check(model.Template{Data: text, Destination: "out"}, newCluster(t).task.Workload, Vaults{})
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "may not read the variable other") {
		t.Errorf("got %q, %v", warnings, err)
	}
}
