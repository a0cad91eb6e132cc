package template

import (
	"fmt"
	"maps"
	"strings"
	"text/template"
	"unicode"

	"github.com/Masterminds/sprig/v3"
)

const sprigPrefix = "sprig_"

// functionsFor returns the functions whose names occur in the text. Binding all three hundred would cost
// many times what rendering a usual template does.
func (r *rendering) functionsFor(text string) template.FuncMap {
	all := r.clusterFunctions()
	for _, more := range []template.FuncMap{printFunctions(), textFunctions(), dataFunctions(), mathFunctions()} {
		maps.Copy(all, more)
	}
	if strings.Contains(text, sprigPrefix) {
		maps.Copy(all, sprigFunctions())
	}
	named := template.FuncMap{}
	parts := func(c rune) bool { return c != '_' && !unicode.IsLetter(c) && !unicode.IsDigit(c) }
	for word := range strings.FieldsFuncSeq(text, parts) {
		if all[word] != nil && named[word] == nil {
			named[word] = all[word]
		}
	}
	return named
}

func (r *rendering) clusterFunctions() template.FuncMap {
	return template.FuncMap{
		"env":          r.env,
		"envOrDefault": r.envOrDefault,
		"mustEnv":      r.mustEnv,
		"sockaddr":     r.sockaddr,
		"file":         r.file,

		"nomadVar":         r.nomadVar,
		"nomadVarExists":   r.nomadVarExists,
		"nomadVarList":     r.nomadVarList,
		"nomadVarListSafe": r.nomadVarListSafe,

		"secret":  r.secret,
		"secrets": r.listSecrets,
		"pkiCert": r.pkiCert,

		"key":          r.key,
		"keyExists":    r.keyExists,
		"keyOrDefault": r.keyOrDefault,
		"ls":           r.ls,
		"safeLs":       r.safeLs,
		"tree":         r.tree,
		"safeTree":     r.safeTree,
		"byKey":        byKey,
		"explode":      explode,

		"nomadService":  r.nomadService,
		"nomadServices": r.nomadServices,
		"service":       r.service,
		"services":      r.services,
		"node":          r.node,
		"nodes":         r.nodes,
		"datacenters":   r.datacenters,
		"byTag":         byTag,
		"byPort":        byPort,
		"byMeta":        byMeta,

		"executeTemplate": r.executeTemplate,
		"scratch":         func() *scratch { return &r.scratch },
	}
}

// printFunctions are built in, and named again so that their results are bounded.
func printFunctions() template.FuncMap {
	return template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
	}
}

// sprigFunctions leaves out those that would show the agent's own environment or ask the network.
func sprigFunctions() template.FuncMap {
	functions := template.FuncMap{}
	for name, function := range sprig.TxtFuncMap() {
		if name != "env" && name != "expandenv" && name != "getHostByName" {
			functions[sprigPrefix+name] = function
		}
	}
	return functions
}
