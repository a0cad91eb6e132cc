package nomad_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestFlags holds that each command that both have takes each of Nomad's flags, and in the same way.
func TestFlags(t *testing.T) {
	t.Parallel()
	nomad, caravan := both(t)
	general := flagsOfNomad(nomad, "system gc") // it has none of its own
	// These are compared once, over all the commands that have them.
	type sides struct{ nomad, caravan string }
	widespread := map[string]sides{"ui": {}, "namespace": {}}
	commands := slices.DeleteFunc(commandsUnder(caravan, ""), func(command string) bool { return !nomadHas(nomad, command) })
	if len(commands) < 50 || len(general) < 10 {
		t.Fatalf("the help is no longer understood: it gives the commands %q, and the general flags %q", commands, general)
	}
	for _, command := range commands {
		for _, flag := range flagsOfNomad(nomad, command) {
			all, isWidespread := widespread[flag]
			if slices.Contains(general, flag) && !isWidespread && command != "job status" {
				continue
			}
			switch onNomad, onCaravan := tryFlag(nomad, command, flag), tryFlag(caravan, command, flag); {
			case onNomad == flagRefused: // its help and its completion name some that it does not have
			case isWidespread:
				widespread[flag] = sides{all.nomad + command + " " + onNomad + "; ", all.caravan + command + " " + onCaravan + "; "}
			default:
				compare(t, "flag: "+command+" -"+flag, onNomad, onCaravan)
			}
		}
	}
	for flag, all := range widespread {
		compare(t, "flag: -"+flag, all.nomad, all.caravan)
	}
}

func helpOf(p *product, command string) string {
	result := p.run(append(strings.Fields(command), "-help")...)
	return result.Stdout + result.Stderr
}

// commandsUnder returns all of Caravan's commands that begin with some words.
func commandsUnder(caravan *product, words string) (commands []string) {
	help := helpOf(caravan, words)
	if !strings.Contains(help, " COMMAND [options]") {
		return []string{words}
	}
	for _, listed := range regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`).FindAllStringSubmatch(help, -1) {
		commands = append(commands, commandsUnder(caravan, strings.TrimSpace(words+" "+listed[1]))...)
	}
	return commands
}

func nomadHas(nomad *product, command string) bool {
	return regexp.MustCompile(`^Usage:\s+nomad ` + command + `\s`).MatchString(helpOf(nomad, command))
}

// flagsOfNomad returns the flags in a command's help and those that a shell is offered. Neither list is whole.
func flagsOfNomad(nomad *product, command string) []string {
	completion := nomad.command()
	completion.Env = append(completion.Env, "COMP_LINE=nomad "+command+" -")
	flags := map[string]bool{}
	for _, found := range regexp.MustCompile(`(?m)^\s{0,2}-([a-zA-Z][\w-]*)`).FindAllStringSubmatch(helpOf(nomad, command)+"\n"+nomad.exec(completion).Stdout, -1) {
		flags[found[1]] = true
	}
	return slices.Sorted(maps.Keys(flags))
}

// The ways in which a command can take a flag.
const (
	flagRefused   = "refuses it"
	flagAlone     = "takes it alone"
	flagWithValue = "takes it with a value"
)

// tryFlag finds out how a command takes a flag, and never lets it run. Two flags that do not exist follow, and
// the command complains of the first of the three that it reads as a flag and does not know.
func tryFlag(p *product, command, flag string) string {
	result := p.run(append(strings.Fields(command), "-"+flag, "-first-absent", "-second-absent")...)
	complaint := regexp.MustCompile(`(?:not defined:|no option) -([\w-]+)`).FindStringSubmatch(result.Stdout + result.Stderr)
	switch {
	case complaint != nil && complaint[1] == flag:
		return flagRefused
	case complaint != nil && complaint[1] == "first-absent":
		return flagAlone
	default: // it complains of the second, or of the first as a value
		return flagWithValue
	}
}
