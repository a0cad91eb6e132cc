package taskenv

import (
	"encoding/json"
	"strings"
)

// Expand resolves the references in a text. One that names nothing stays as it is, for a shell to resolve.
func (e Env) Expand(text string) string { return expand(text, e.lookup) }

// ExpandAll resolves the references in each text.
func (e Env) ExpandAll(texts []string) []string {
	var expanded []string
	for _, text := range texts {
		expanded = append(expanded, e.Expand(text))
	}
	return expanded
}

// ExpandMap resolves the references in each key and value.
func (e Env) ExpandMap(texts map[string]string) map[string]string {
	if len(texts) == 0 {
		return nil
	}
	expanded := make(map[string]string, len(texts))
	for key, value := range texts {
		expanded[e.Expand(key)] = e.Expand(value)
	}
	return expanded
}

// ExpandPath resolves the references in a path that the agent will use on the task's behalf. The task's
// folders become paths from its own, which are the same inside a container and out.
func (e Env) ExpandPath(path string) string {
	return expand(path, func(name string) (string, bool) {
		switch name {
		case "NOMAD_ALLOC_DIR":
			return "../alloc", true
		case "NOMAD_TASK_DIR":
			return "local", true
		case "NOMAD_SECRETS_DIR":
			return "secrets", true
		default:
			return e.lookup(name)
		}
	})
}

// ExpandConfig resolves the references in the strings of a driver's config. As in Nomad, the config is HCL
// once more at this point: ${env["NAME"]} is a reference too, and $${ stands for a plain ${.
func (e Env) ExpandConfig(config json.RawMessage) json.RawMessage {
	// In JSON, "${" can occur only within a string, so the text can be edited in place.
	lookup := func(name string) (string, bool) {
		if inner, ok := strings.CutPrefix(name, `env[\"`); ok {
			name = strings.TrimSuffix(inner, `\"]`)
		}
		value, ok := e.lookup(name)
		quoted, _ := json.Marshal(value) // a string always encodes
		return string(quoted[1 : len(quoted)-1]), ok
	}
	pieces := strings.Split(string(config), "$${")
	for i, piece := range pieces {
		pieces[i] = expand(piece, lookup)
	}
	return json.RawMessage(strings.Join(pieces, "${"))
}

func (e Env) lookup(name string) (string, bool) {
	if value, ok := e.node.Property(name); ok {
		return value, true
	}
	if value, ok := e.vars[name]; ok {
		return value, true
	}
	if value, ok := e.secrets[name]; ok {
		return value, true
	}
	if strings.HasPrefix(name, "NOMAD_") { // ${NOMAD_PORT_my-port} is NOMAD_PORT_my_port
		value, ok := e.vars[cleanName(name)]
		return value, ok
	}
	value, ok := e.inherited()[name]
	return value, ok
}

// expand replaces each ${NAME} that lookup knows. What it puts in is not searched again.
func expand(text string, lookup func(name string) (string, bool)) string {
	if !strings.Contains(text, "${") {
		return text
	}
	var out strings.Builder
	for {
		end := strings.IndexByte(text, '}')
		if end < 0 {
			return out.String() + text
		}
		piece := text[:end+1]
		if start := strings.LastIndex(piece, "${"); start >= 0 {
			if value, ok := lookup(text[start+2 : end]); ok {
				piece = text[:start] + value
			}
		}
		out.WriteString(piece)
		text = text[end+1:]
	}
}
