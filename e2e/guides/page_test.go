package guides_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

// block is a fenced block of a page.
type block struct {
	line     int
	heading  string
	language string
	text     string
	// file is the name under which the reader is told to save it, if any.
	file string
}

var saveAs = regexp.MustCompile("[Ss]ave this as `([^`]+)`:$")

// parse returns the blocks of a page.
func parse(markdown string) (blocks []block, err error) {
	var heading, previous string
	var open *block
	for i, line := range strings.Split(markdown, "\n") {
		switch unindented := strings.TrimLeft(line, " \t>"); {
		case open != nil && line == "```":
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		case strings.HasPrefix(line, "```"):
			open = &block{line: i + 1, heading: heading, language: line[3:]}
			if name := saveAs.FindStringSubmatch(previous); name != nil {
				open.file = name[1]
			}
		case strings.HasPrefix(unindented, "```"), strings.HasPrefix(unindented, "~~~"):
			return nil, fmt.Errorf("line %d: a block must begin with ``` in the first column, or it would not be run", i+1)
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		}
		if line != "" {
			previous = line
		}
	}
	if open != nil {
		return nil, fmt.Errorf("line %d: the block does not end", open.line)
	}
	return blocks, nil
}

// page is a guide that a test is reading. Its blocks can be taken only from the top down.
type page struct {
	t    *testing.T
	name string
	// rest has the blocks that have not been taken yet.
	rest []block
}

func folder(t *testing.T) string { return filepath.Join(harness.Root(t), "docs", "guides") }

func open(t *testing.T, name string) *page {
	t.Helper()
	markdown, err := os.ReadFile(filepath.Join(folder(t), name))
	harness.Must(t, err)
	blocks, err := parse(string(markdown))
	harness.Must(t, err)
	return &page{t: t, name: name, rest: blocks}
}

func (p *page) at(b block) string { return fmt.Sprintf("%s:%d", p.name, b.line) }

// follow takes the next blocks under each heading in turn, and carries each out in every terminal. It stops at a block
// that is neither a file nor commands, which the test must take with [page.shown].
func (p *page) follow(terminals []*terminal, headings ...string) {
	p.t.Helper()
	for _, heading := range headings {
		if !p.nextIsStep(heading) {
			p.t.Fatalf("%s: nothing to do under %q; the blocks that are left are %+v", p.name, heading, p.rest)
		}
		for p.nextIsStep(heading) {
			step, output := p.take(), ""
			if step.language == "sh" && len(p.rest) > 0 && p.rest[0].language == "output" {
				output = p.take().text
			}
			for _, term := range terminals {
				if err := term.carryOut(step, output); err != nil {
					p.t.Fatalf("%s, on %s: %v", p.at(step), term.name, err)
				}
			}
		}
	}
}

func (p *page) nextIsStep(heading string) bool {
	return len(p.rest) > 0 && p.rest[0].heading == heading && (p.rest[0].language == "sh" || p.rest[0].file != "")
}

func (p *page) take() block {
	next := p.rest[0]
	p.rest = p.rest[1:]
	return next
}

// shown takes the next block, which shows something that the test has to check by its own means.
func (p *page) shown(language string) string {
	p.t.Helper()
	if len(p.rest) == 0 || p.rest[0].language != language || slices.Contains([]string{"sh", "output"}, language) {
		p.t.Fatalf("%s: no %s is shown next; the blocks that are left are %+v", p.name, language, p.rest)
	}
	return p.take().text
}

// on makes the calls of [page.follow] read well.
func on(terminals ...*terminal) []*terminal { return terminals }
