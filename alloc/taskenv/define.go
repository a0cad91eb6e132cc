package taskenv

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/model"
)

const metaPrefix = "NOMAD_META_"

// maxCopied bounds the bytes that the references of one block stand for. If each of 40 refers twice to the
// one before, a job of a few lines would otherwise fill the memory of any node.
const maxCopied = 1 << 20

// addJobsOwn adds what the job itself defines: its meta, and then the env block of the task, if there is one.
func (e Env) addJobsOwn(job *model.Job, group *model.Group, task *model.Task) error {
	task = cmp.Or(task, &model.Task{})
	dispatched, omitted := dispatchedMeta(job)
	meta := map[string]string{}
	for _, layer := range []map[string]string{omitted, job.Meta, group.Meta, task.Meta} {
		maps.Copy(meta, e.metaVariables(layer))
	}
	// What a dispatch supplied beats every default. It comes from outside the job, so it cannot refer to other meta,
	// or to what the agent has in its environment.
	sealed := e
	sealed.inherited = inheritedBy(Scope{})
	supplied := e.metaVariables(dispatched)
	for name, value := range supplied {
		supplied[name] = sealed.Expand(value)
		delete(meta, name)
	}
	maps.Copy(e.vars, supplied)
	if err := sealed.define(meta, false); err != nil {
		return fmt.Errorf("meta: %w", err)
	}

	env := make(map[string]string, len(task.Env))
	for _, name := range slices.Sorted(maps.Keys(task.Env)) {
		env[e.Expand(name)] = task.Env[name]
	}
	if err := e.define(env, true); err != nil {
		return fmt.Errorf("env: %w", err)
	}
	return nil
}

// dispatchedMeta returns the meta that a dispatch supplied, and an empty value for each key that it left out.
func dispatchedMeta(job *model.Job) (supplied, omitted map[string]string) {
	if job.Dispatch == nil || job.Parameterized == nil {
		return nil, nil
	}
	supplied, omitted = map[string]string{}, map[string]string{}
	for _, key := range slices.Concat(job.Parameterized.MetaRequired, job.Parameterized.MetaOptional) {
		if value, ok := job.Meta[key]; ok && !slices.Contains(job.Dispatch.OmittedMeta, key) {
			supplied[key] = value
		} else {
			omitted[key] = ""
		}
	}
	return supplied, omitted
}

// metaVariables gives each key two variables: one in upper case, and one as written, which wins if they collide.
func (e Env) metaVariables(meta map[string]string) map[string]string {
	vars := make(map[string]string, 2*len(meta))
	keys := slices.Sorted(maps.Keys(meta))
	for _, key := range keys {
		vars[cleanName(metaPrefix+strings.ToUpper(e.Expand(key)))] = meta[key]
	}
	for _, key := range keys {
		vars[cleanName(metaPrefix+e.Expand(key))] = meta[key]
	}
	return vars
}

// define sets the variables of one block, which may refer to each other in any order and to any depth.
// With mayExtend, one that refers to itself, as PATH = "${PATH}:/opt" does, means the value from before the block.
func (e Env) define(block map[string]string, mayExtend bool) error {
	r := resolver{before: e, block: block, mayExtend: mayExtend, values: make(map[string]string, len(block)), depths: map[string]int{}}
	for _, name := range slices.Sorted(maps.Keys(block)) {
		r.resolve(name)
	}
	maps.Copy(e.vars, r.values)
	return r.err
}

// resolver works out the values of one block, depth first.
type resolver struct {
	before    Env
	block     map[string]string
	mayExtend bool

	values map[string]string
	path   []string       // the variables that wait for the present one
	depths map[string]int // where each variable stands or stood in path
	copied int
	err    error
}

func (r *resolver) resolve(name string) string {
	if value, done := r.values[name]; done || r.err != nil {
		return value
	}
	if depth, waiting := r.depths[name]; waiting {
		r.err = fmt.Errorf("the references go round in a cycle: %s -> %s", strings.Join(r.path[depth:], " -> "), name)
		return ""
	}
	r.depths[name], r.path = len(r.path), append(r.path, name)
	r.values[name] = expand(r.block[name], func(other string) (string, bool) { return r.lookup(name, other) })
	r.path = r.path[:len(r.path)-1]
	return r.values[name]
}

// lookup returns the value that a variable's reference to another stands for.
func (r *resolver) lookup(name, other string) (value string, ok bool) {
	if _, exact := r.block[other]; !exact && strings.HasPrefix(other, metaPrefix) {
		other = cleanName(other)
	}
	_, ok = r.block[other]
	if ok && (other != name || !r.mayExtend) {
		value = r.resolve(other)
	} else {
		value, ok = r.before.lookup(other)
	}
	r.copied += len(value)
	if r.copied > maxCopied {
		r.err = cmp.Or(r.err, fmt.Errorf("the references in %s and others come to more than %d MB", name, maxCopied>>20))
		return "", true
	}
	return value, ok
}
