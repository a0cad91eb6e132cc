package guides_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

// terminal is a reader's shell on one machine. What a block sets lasts to the next; in a shell other than bash, only
// the environment does.
type terminal struct {
	t    *testing.T
	name string
	home string
	// shell is the command that reads each block.
	shell string
	// try runs a script on the machine, and returns all that it printed.
	try func(script string) (string, error)
}

func newTerminal(t *testing.T, name, home string, try func(string) (string, error)) *terminal {
	t.Helper()
	if output, err := try(fmt.Sprintf(`mkdir -p %[1]s; echo 'export HOME=%[1]s; cd' > %[1]s/.state`, home)); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
	return &terminal{t: t, name: name, home: home, shell: "bash -o pipefail", try: try}
}

// session wraps a block. It comes through a pipe, as it would over ssh, so a command that reads the standard input
// takes the rest of the block, and the last line is then not printed.
const session = `cat <<'END_OF_BLOCK' | %s -e 2>&1
[ -z "$BASH" ] || builtin_variables=$(compgen -v; echo PIPESTATUS)
. %[2]s/.state
%[3]s
{
	export -p
	echo "cd '$PWD'; umask $(umask)"
	[ -z "$BASH" ] || { declare -f; declare -p $(compgen -v | grep -vxF "$builtin_variables"); }
} > %[2]s/.state
echo ` + lastLine + `
END_OF_BLOCK`

const lastLine = "the block has ended"

// enter runs commands until one fails, and returns what they printed.
func (term *terminal) enter(commands string) (string, error) {
	output, err := term.try(fmt.Sprintf(session, term.shell, term.home, commands))
	output, ended := strings.CutSuffix(strings.TrimSpace(output), lastLine)
	if err != nil || !ended {
		return output, fmt.Errorf("%s\nfailed or ended early (%v), and printed\n%s", commands, err, output) //nolint:errorlint // it may be nil
	}
	return strings.TrimSpace(output), nil
}

// run enters commands of the test's own, which must succeed.
func (term *terminal) run(format string, args ...any) string {
	term.t.Helper()
	output, err := term.enter(fmt.Sprintf(format, args...))
	harness.Must(term.t, err)
	return output
}

// await enters commands of the test's own until they print what is shown.
func (term *terminal) await(commands, shown string) {
	term.t.Helper()
	harness.Until(term.t, commands, func() error { return term.expect(commands, shown) })
}

// copyTo puts files of this terminal's folder into another's.
func (term *terminal) copyTo(other *terminal, files string) {
	term.t.Helper()
	other.run("base64 -d <<'END' | tar -xz\n%s\nEND", term.run("tar -cz %s | base64", files))
}

// onlyLooks matches a block whose commands change nothing.
var onlyLooks = regexp.MustCompile(`\A((curl|agent (status|job (logs|status|why)|(volume|node) status|service info|alloc exec .* cat))\b.*\n)+\z`)

// carryOut saves a file, or enters commands. Those that only look are entered again until they print what is shown, as a
// reader would do. Any others get one try.
func (term *terminal) carryOut(step block, shown string) error {
	switch {
	case step.file != "":
		return term.expect(fmt.Sprintf("cat > %s <<'END_OF_FILE'\n%sEND_OF_FILE", step.file, step.text), "")
	case onlyLooks.MatchString(step.text):
		return harness.Poll(harness.Patience, func() error { return term.expect(step.text, shown) })
	default:
		return term.expect(step.text, shown)
	}
}

func (term *terminal) expect(commands, shown string) error {
	output, err := term.enter(commands)
	if err != nil {
		return err
	}
	if err := matches(output, shown); err != nil {
		return fmt.Errorf("%s\n%w", commands, err)
	}
	term.t.Logf("%s:\n%s\n%s", term.name, commands, output)
	return nil
}
