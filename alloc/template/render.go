package template

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"caravan/model"
)

// rootName is what errors call the template's own text.
const rootName = "text"

// rendering is one execution of a template. Its methods are the functions that depend on the task or the cluster.
type rendering struct {
	task    *Task
	reads   *reads
	when    moment
	budget  *budget
	parsed  *template.Template
	scratch scratch
	secrets secrets
	text    string
	// missing is what it could not read, and outdated what it read though that can no longer be kept up to date.
	missing, outdated []model.Wait
}

// parse makes a template's text ready to be executed, and returns the functions that it names.
func (r *rendering) parse(text string, spec *model.Template) (functions template.FuncMap, err error) {
	if err := checkSize(text, spec); err != nil {
		return nil, err
	}
	onMissingKey := "missingkey=zero"
	if spec.ErrMissingKey {
		onMissingKey = "missingkey=error"
	}
	r.text = text
	functions = r.functionsFor(text)
	r.parsed, err = template.New(rootName).Delims(spec.LeftDelim, spec.RightDelim).Option(onMissingKey).
		Funcs(r.budget.allBounded(functions)).Parse(text)
	if err != nil {
		return nil, explainParse(err)
	}
	return functions, r.budget.instrument(r.parsed)
}

// render returns the output, which is worthless if values are missing.
func (r *rendering) render(text string, spec *model.Template) ([]byte, error) {
	if _, err := r.parse(text, spec); err != nil {
		return nil, err
	}
	output, err := r.execute(rootName, nil)
	switch {
	case r.budget.ctx.Err() != nil:
		return nil, r.budget.ctx.Err()
	case err != nil && len(r.missing) == 0: // otherwise it may only have tripped over the gap
		return nil, r.secrets.explain(err)
	default:
		return output, nil
	}
}

func (r *rendering) execute(name string, data any) ([]byte, error) {
	var output bytes.Buffer
	err := r.parsed.ExecuteTemplate(meteredWriter{r.budget, &output}, name, data)
	return output.Bytes(), err
}

func (r *rendering) executeTemplate(name string, data ...any) (string, error) {
	if len(data) > 1 {
		return "", refusef("executeTemplate takes a name and at most one value")
	}
	output, err := r.execute(name, append(data, nil)[0])
	return string(output), err
}

func (r *rendering) env(name string) string {
	value, given := r.task.Env[name], r.task.Credentials
	if given != nil && given.Replaceable(name) {
		value = follow(r.reads, Topic{kind: allTokens}, func() func() { return given.Watch(r.reads.touched) },
			func() string { return given.Env()[name] })
	}
	isSecret := func(secret string) bool { return secret != "" && strings.Contains(value, secret) }
	if name == "VAULT_TOKEN" || strings.HasPrefix(name, "NOMAD_TOKEN") || slices.ContainsFunc(r.task.Sensitive, isSecret) {
		r.secrets.add(value)
	}
	return value
}

func (r *rendering) envOrDefault(name, fallback string) string {
	if _, set := r.task.Env[name]; !set {
		return fallback
	}
	return r.env(name)
}

func (r *rendering) mustEnv(name string) (string, error) {
	if value := r.env(name); value != "" {
		return value, nil
	}
	return "", refusef("the environment variable %s is empty or not set", name)
}

// explainParse adds to an error about an unknown function what can be used instead.
func explainParse(err error) error {
	message := strings.TrimPrefix(err.Error(), "template: ")
	_, rest, _ := strings.Cut(message, `function "`)
	name, _, unknown := strings.Cut(rest, `" not defined`)
	if !unknown {
		return errors.New(message)
	}
	switch name {
	case "connect", "caLeaf", "caRoots":
		return fmt.Errorf("%s: Consul Connect is not supported", message)
	case "partitions", "peerings", "exportedServices", "importedServices":
		return fmt.Errorf("%s: there is one catalog, with no partitions or peers", message)
	case "spew_dump", "spew_printf":
		return fmt.Errorf("%s: a template may not write to the agent's log; use spew_sdump or spew_sprintf", message)
	case "plugin", "writeToFile":
		return fmt.Errorf("%s: a template may not run programs or write other files; use a prestart task", message)
	}
	if sprigFunctions()[sprigPrefix+name] != nil {
		return fmt.Errorf("%s: did you mean %s%s?", message, sprigPrefix, name)
	}
	return errors.New(message)
}
