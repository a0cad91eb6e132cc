package process

import (
	"slices"
	"strings"
)

// MergeEnv joins environments. Of two variables with one name, the later stays.
func MergeEnv(layers ...[]string) []string {
	all := slices.Concat(layers...)
	env, at := all[:0], make(map[string]int, len(all))
	for _, variable := range all {
		if i, seen := at[EnvName(variable)]; seen {
			env[i] = variable
		} else {
			at[EnvName(variable)] = len(env)
			env = append(env, variable)
		}
	}
	return env
}

// EnvName returns the name in NAME=value.
func EnvName(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// EnvValue returns the value of a variable, or "" if there is none.
func EnvValue(env []string, name string) string {
	for _, variable := range env {
		if EnvName(variable) == name {
			return strings.TrimPrefix(variable, name+"=")
		}
	}
	return ""
}
