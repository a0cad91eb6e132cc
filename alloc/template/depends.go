package template

import (
	"strings"
	"text/template/parse"

	"caravan/model"
)

// DependsOn reports whether a variable can affect what a template renders for a task. It renders nothing, and so says
// yes wherever the text leaves doubt: for a path that is computed, and for a template that comes from a file.
func DependsOn(spec model.Template, task model.Workload, key model.VariableKey) bool {
	if !task.MayRead(key) {
		return false
	}
	if spec.Data == "" {
		return true
	}
	c, depends := newChecker(task, Vaults{}), false
	c.onCall = func(function string, args []parse.Node) { depends = depends || c.callReads(function, args, key.Path) }
	err := c.check(spec)
	return depends || err != nil
}

// callReads reports whether one call may read the variable at a path, which the task is allowed to read.
func (r *rendering) callReads(function string, args []parse.Node, path string) bool {
	// Each of these functions begins its query with the first argument.
	query, computed := "", false
	if len(args) > 0 {
		literal, ok := args[0].(*parse.StringNode)
		if ok {
			query = literal.Text
		}
		computed = !ok
	}
	under := func(folder string) bool { return model.IsUnder(path, folder) }
	switch function {
	case "nomadVar", "nomadVarExists":
		key, _ := r.exactKey(query)
		return computed || key.Path == path
	case "nomadVarList", "nomadVarListSafe":
		return computed || strings.HasPrefix(path, r.variableKey(query).Path)
	case "key", "keyExists", "keyOrDefault":
		variable, _ := locate(query)
		return computed && under(model.KeysPath) || variable == path
	case "secret", "secrets", "pkiCert":
		asked, _ := queryOf(function, query, nil)
		standIn, _ := standInPath(asked)
		return computed && under(model.VaultPath) || standIn == path || function == "secrets" && under(standIn)
	case "ls", "safeLs":
		return computed && under(model.KeysPath) || keysFolder(query) == path
	case "tree", "safeTree":
		return under(keysFolder(query))
	default:
		return false
	}
}
