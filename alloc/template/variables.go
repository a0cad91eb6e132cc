package template

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/model"
)

// The exported fields and methods of the types in this package are the names that templates use.

// variableMeta is all of a variable but its items. It prints as its path.
type variableMeta struct {
	Namespace, Path          string
	CreateIndex, ModifyIndex uint64
	CreateTime, ModifyTime   nanoTime
}

func (m variableMeta) String() string { return m.Path }

// nanoTime is a number in JSON, and prints as a date.
type nanoTime int64

func (t nanoTime) Time() time.Time { return time.Unix(0, int64(t)).UTC() }
func (t nanoTime) String() string  { return t.Time().String() }

type variable struct {
	variableMeta
	Items items
}

func (v *variable) Metadata() variableMeta { return v.variableMeta }

// item prints as its value.
type item struct {
	Key, Value string
	parent     *variable
}

func (i item) String() string               { return i.Value }
func (i item) MarshalText() ([]byte, error) { return []byte(i.Value), nil }
func (i item) Parent() *variable            { return i.parent }
func (i item) Metadata() variableMeta       { return i.parent.variableMeta }

// items is what nomadVar returns: a map, so that an item is read as .NAME.
type items map[string]item

type tuple struct{ K, V string }

func (v items) Keys() []string { return slices.Sorted(maps.Keys(v)) }

func (v items) Values() []string {
	return convert(v.Keys(), func(key string) string { return v[key].Value })
}

func (v items) Tuples() []tuple {
	return convert(v.Keys(), func(key string) tuple { return tuple{key, v[key].Value} })
}

func (v items) ItemsMap() map[string]any {
	plain := make(map[string]any, len(v))
	for key, item := range v {
		plain[key] = item.Value
	}
	return plain
}

func (v items) Parent() *variable {
	for _, item := range v {
		return item.parent
	}
	return &variable{}
}

func (v items) Metadata() variableMeta { return v.Parent().variableMeta }

func metaOf(v *model.Variable) variableMeta {
	return variableMeta{
		v.Key.Namespace, v.Key.Path, uint64(v.CreateIndex), uint64(v.ModifyIndex),
		nanoTime(v.Created.UnixNano()), nanoTime(v.Modified.UnixNano()),
	}
}

// variableKey reads PATH[@NAMESPACE[.REGION]]. As with a job's region, any stands for this cluster.
func (r *rendering) variableKey(query string) model.VariableKey {
	path, namespace, _ := strings.Cut(strings.TrimSpace(query), "@")
	namespace, _, _ = strings.Cut(namespace, ".")
	if namespace == "*" { // all that the task may read, which is one
		namespace = ""
	}
	return model.VariableKey{Namespace: cmp.Or(namespace, r.task.Job.Namespace), Path: strings.TrimPrefix(path, "/")}
}

// exactKey is variableKey for one variable, which must be in the task's own namespace.
func (r *rendering) exactKey(query string) (model.VariableKey, error) {
	key := r.variableKey(query)
	key.Path = strings.TrimSuffix(key.Path, "/")
	if key.Namespace != r.task.Job.Namespace {
		return key, refusef("the task may not read the variable %s, which is in another namespace", query)
	}
	return key, nil
}

// withShares returns the task as a reader of variables, with what is shared with its job at this moment.
func withShares(reader model.Workload, s Source) model.Workload {
	reader.Shared = s.SharedWith(reader.Job)
	return reader
}

// mayRead reports whether the task may read a variable, and otherwise notes a wait for the share.
func (r *rendering) mayRead(key model.VariableKey) bool {
	reader := r.task.Workload
	if reader.MayRead(key) || read(r.reads, Topic{oneVariable, key.Namespace, key.Path}, func(s Source) bool {
		return withShares(reader, s).MayRead(key)
	}) {
		return true
	}
	path := r.secrets.redact(key.Path)
	r.missing = append(r.missing, model.Wait{
		Kind: model.WaitForShare, For: "a share of variable " + path, Remedy: "run `" + model.ShareCommand(reader.Job, path) + "`",
	})
	return false
}

// readVariable returns nil if there is no such variable, or the task may not read it.
func (r *rendering) readVariable(query string) (stored *model.Variable, allowed bool, err error) {
	key, err := r.exactKey(query)
	if err != nil || !r.mayRead(key) {
		return nil, false, err
	}
	return read(r.reads, Topic{oneVariable, key.Namespace, key.Path}, func(s Source) *model.Variable {
		return s.Variable(key)
	}), true, nil
}

// needVariable is readVariable for a variable that the task waits for.
func (r *rendering) needVariable(query string) (*model.Variable, error) {
	stored, allowed, err := r.readVariable(query)
	if stored == nil {
		if allowed {
			r.miss("variable " + query)
		}
		return nil, err
	}
	for _, value := range stored.Items {
		r.secrets.add(value)
	}
	return stored, nil
}

func (r *rendering) nomadVar(query string) (items, error) {
	stored, err := r.needVariable(query)
	if stored == nil {
		return nil, err
	}
	v := &variable{metaOf(stored), make(items, len(stored.Items))}
	for key, value := range stored.Items {
		v.Items[key] = item{key, value, v}
	}
	return v.Items, nil
}

func (r *rendering) nomadVarExists(query string) (bool, error) {
	stored, _, err := r.readVariable(query)
	return stored != nil, err
}

// nomadVarList leaves out the variables that the task may not read.
func (r *rendering) nomadVarList(query ...string) ([]variableMeta, error) {
	if len(query) > 1 {
		return nil, refusef("a list of variables takes at most one prefix")
	}
	prefix, reader := r.variableKey(strings.Join(query, "")), r.task.Workload
	return read(r.reads, Topic{variablePrefix, prefix.Namespace, prefix.Path}, func(s Source) []variableMeta {
		metas, reader := []variableMeta{}, withShares(reader, s)
		for _, v := range s.Variables(prefix.Namespace, prefix.Path) {
			if reader.MayRead(v.Key) {
				metas = append(metas, metaOf(v))
			}
		}
		slices.SortFunc(metas, func(a, b variableMeta) int { return cmp.Compare(a.Path, b.Path) })
		return metas
	}), nil
}

func (r *rendering) nomadVarListSafe(query ...string) ([]variableMeta, error) {
	metas, err := r.nomadVarList(query...)
	if err == nil && len(metas) == 0 {
		r.miss("any variable under " + cmp.Or(strings.Join(query, ""), "/"))
	}
	return metas, err
}

// convert never returns nil, which toJSON would write as null.
func convert[From, To any](from []From, each func(From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = each(from[i])
	}
	return to
}
