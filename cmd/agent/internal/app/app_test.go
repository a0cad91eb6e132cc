package app

import (
	"os"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
)

// leaves calls visit for each command that does something, with its name as it is typed.
func leaves(cmd *cli.Command, name string, visit func(name string, cmd *cli.Command)) {
	if len(cmd.Commands) == 0 && !cmd.Hidden {
		visit(name, cmd)
	}
	for _, sub := range cmd.Commands {
		leaves(sub, strings.TrimSpace(name+" "+sub.Name), visit)
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	leaves(newRoot(allCommands()), "", func(name string, _ *cli.Command) {
		var out strings.Builder
		code := Run(t.Context(), strings.Fields("agent "+name+" -help"), nil, &out, &out)
		_, examples, _ := strings.Cut(out.String(), "Example")
		if code != 0 || !strings.Contains(examples, "agent "+name) || !strings.Contains(examples, "  -help ") {
			t.Errorf("%s: exit code %d, and no example or no options in:\n%s", name, code, &out)
		}
	})
}

func TestEveryCommandIsInTheReference(t *testing.T) {
	reference, err := os.ReadFile("../../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	leaves(newRoot(allCommands()), "", func(name string, _ *cli.Command) {
		if !strings.Contains(string(reference), "`"+name) {
			t.Errorf("docs/cli.md does not list %q", name)
		}
	})
}

// BenchmarkStart measures what every command pays before it does anything.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		var out strings.Builder
		if code := Run(b.Context(), []string{"agent", "version"}, nil, &out, &out); code != 0 {
			b.Fatal(&out)
		}
	}
}
