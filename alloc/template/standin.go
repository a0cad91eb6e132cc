package template

import (
	"maps"
	"slices"
	"strings"

	"caravan/alloc/vault"
	"caravan/model"
)

// For a task without Vault, variables stand in for secrets: both kv/data/shop/db and kv/shop/db are the variable
// vault/kv/shop/db. As with keys, paths are never cleaned, so none leads to a variable outside vault/.

// standInPath returns the path of the variable for a query, and whether the query has the form of KV 2's API.
func standInPath(query vault.Query) (path string, versioned bool) {
	area := "data"
	if query.Operation == vault.List {
		area = "metadata"
	}
	segments := strings.Split(query.Path, "/")
	versioned = len(segments) > 1 && segments[1] == area
	if versioned {
		segments = slices.Delete(segments, 1, 2)
	}
	allowed := func(c rune) rune {
		if model.IsWord(string(c), model.PathMarks) {
			return c
		}
		return '_'
	}
	return model.VaultPath + "/" + strings.Map(allowed, strings.Join(segments, "/")), versioned
}

func (r *rendering) readStandIn(query vault.Query) (*vault.Secret, error) {
	path, versioned := standInPath(query)
	stored, err := r.needVariable(path)
	if stored == nil {
		return nil, err
	}
	values := map[string]any{}
	for key, value := range stored.Items {
		values[key] = value
	}
	// The items are there both as KV 1 and as KV 2 has them. But a template that ranges over .Data must find only the
	// items, so KV 2's two fields are added only if the text names them. Beside an item of such a name, the path decides.
	data := maps.Clone(values)
	for field, value := range map[string]any{"data": values, "metadata": standInMetadata(stored)} {
		named := strings.Contains(r.text, "."+field) || strings.Contains(r.text, `"`+field+`"`)
		if _, taken := values[field]; named && (versioned || !taken) {
			data[field] = value
		}
	}
	return &vault.Secret{Data: data}, nil
}

func standInMetadata(v *model.Variable) map[string]any {
	return map[string]any{
		"version": uint64(v.ModifyIndex), "created_time": v.Modified.UTC().Format("2006-01-02T15:04:05.999999999Z"),
		"deletion_time": "", "destroyed": false, "custom_metadata": nil,
	}
}

// listStandIns lists what the task may read under a folder. If that is nothing for want of a share, it waits for one.
func (r *rendering) listStandIns(query vault.Query) []string {
	folder, _ := standInPath(query)
	metas, _ := r.nomadVarList(folder + "/") // it refuses only a second prefix
	if len(metas) == 0 {
		r.mayRead(model.VariableKey{Namespace: r.task.Job.Namespace, Path: folder})
	}
	names := convert(metas, func(meta variableMeta) string {
		return strings.SplitAfterN(strings.TrimPrefix(meta.Path, folder+"/"), "/", 2)[0]
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// needsRealVault says what a variable cannot do for a query, or nothing if it is a plain read.
func needsRealVault(query vault.Query) string {
	issues := func(segment string) bool { return segment == "creds" || segment == "static-creds" || segment == "sts" }
	_, versioned := standInPath(query)
	switch segments := strings.Split(query.Path, "/"); {
	case query.Operation == vault.Write:
		return "nothing is written, issued or renewed"
	case query.Arguments != "":
		return "what follows the ? is ignored"
	case !versioned && len(segments) > 2 && issues(segments[len(segments)-2]):
		return "no credential is issued or renewed"
	}
	return ""
}
