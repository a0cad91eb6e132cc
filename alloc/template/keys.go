package template

import (
	"cmp"
	"slices"
	"strings"

	"caravan/model"
)

// Consul's key FOLDER/NAME is the item NAME of the variable consul/FOLDER. Paths are joined and never cleaned,
// and variables are looked up by their exact path, so no key leads to a variable outside consul/.

// pair is a key under a prefix: Path is the whole key, and Key what follows the prefix.
type pair struct {
	Path, Key, Value string
	// The indexes are the variable's. Keys have no locks or flags.
	CreateIndex, ModifyIndex, LockIndex, Flags uint64
	Session                                    string
}

// keyPath drops the datacenter from a query, as all of them have the same keys.
func keyPath(query string) string {
	path, _, _ := strings.Cut(strings.TrimSpace(query), "@")
	return strings.TrimLeft(path, "/")
}

// locate returns the variable and the item that hold a key.
func locate(query string) (path, item string) {
	whole := model.KeysPath + "/" + keyPath(query)
	cut := strings.LastIndexByte(whole, '/')
	return whole[:cut], whole[cut+1:]
}

func (r *rendering) lookUpKey(query string) (value string, exists bool) {
	type answer struct {
		Value  string
		Exists bool
	}
	path, item := locate(query)
	key := model.VariableKey{Namespace: r.task.Job.Namespace, Path: path}
	found := read(r.reads, Topic{oneVariable, key.Namespace, key.Path}, func(s Source) (a answer) {
		if v := s.Variable(key); v != nil {
			a.Value, a.Exists = v.Items[item]
		}
		return a
	})
	r.secrets.add(found.Value)
	return found.Value, found.Exists
}

func (r *rendering) key(query string) string {
	value, exists := r.lookUpKey(query)
	if !exists && query != "" { // as in Nomad, there is nothing to wait for
		path, item := locate(query)
		r.miss("key " + query + " (item " + item + " of variable " + path + ")")
	}
	return value
}

func (r *rendering) keyExists(query string) bool {
	_, exists := r.lookUpKey(query)
	return exists
}

func (r *rendering) keyOrDefault(query, fallback string) string {
	value, _ := r.lookUpKey(query)
	return cmp.Or(value, fallback)
}

func (r *rendering) ls(query string) []pair       { return r.pairs(query, false) }
func (r *rendering) tree(query string) []pair     { return r.pairs(query, true) }
func (r *rendering) safeLs(query string) []pair   { return r.needSome(query, r.ls(query)) }
func (r *rendering) safeTree(query string) []pair { return r.needSome(query, r.tree(query)) }

func (r *rendering) needSome(query string, pairs []pair) []pair {
	if len(pairs) == 0 {
		r.miss("any key under " + query + " (variable " + keysFolder(query) + ")")
	}
	return pairs
}

// keysFolder returns the variable that holds the keys right under a prefix.
func keysFolder(query string) string {
	return strings.TrimRight(model.KeysPath+"/"+keyPath(query), "/")
}

func (r *rendering) pairs(query string, deep bool) []pair {
	if query == "" { // more likely a value that is missing than a wish for every key, which is "/"
		return []pair{}
	}
	namespace, folder := r.task.Job.Namespace, keysFolder(query)
	pairs := read(r.reads, Topic{variablePrefix, namespace, folder}, func(s Source) []pair {
		pairs := []pair{}
		for _, v := range s.Variables(namespace, folder) {
			below, under := strings.CutPrefix(v.Key.Path+"/", folder+"/")
			if !under || below != "" && !deep {
				continue
			}
			for name, value := range v.Items {
				pairs = append(pairs, pair{
					Path: strings.TrimPrefix(v.Key.Path+"/"+name, model.KeysPath+"/"), Key: below + name, Value: value,
					CreateIndex: uint64(v.CreateIndex), ModifyIndex: uint64(v.ModifyIndex),
				})
			}
		}
		slices.SortFunc(pairs, func(a, b pair) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value)) })
		return pairs
	})
	for _, p := range pairs {
		r.secrets.add(p.Value)
	}
	return pairs
}

// byKey groups pairs by their first folder, and leaves out those that have none.
func byKey(pairs []pair) map[string]map[string]pair {
	groups := map[string]map[string]pair{}
	for _, p := range pairs {
		folder, rest, nested := strings.Cut(p.Key, "/")
		if !nested {
			continue
		}
		if groups[folder] == nil {
			groups[folder] = map[string]pair{}
		}
		p.Key = rest
		groups[folder][rest] = p
	}
	return groups
}

func explode(pairs []pair) (map[string]any, error) {
	flat := make(map[string]any, len(pairs))
	for _, p := range pairs {
		flat[p.Key] = p.Value
	}
	return explodeMap(flat)
}
