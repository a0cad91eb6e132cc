package job

import (
	"fmt"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
	linediff "github.com/rogpeppe/go-internal/diff"

	"caravan/cmd/agent/internal/screen"
	"caravan/jobspec/structdiff"
)

// diffPrinter prints one level of a job's differences. What has not changed is left out.
type diffPrinter struct {
	out     *screen.Screen
	verbose bool
	indent  string
}

func printDiff(out *screen.Screen, diff *nomad.JobDiff, verbose bool) {
	if diff.Type == structdiff.None {
		out.Printf("Job %q is unchanged\n", diff.ID)
		return
	}
	inJob := diffPrinter{out: out, verbose: verbose}.part(diff.Type, fmt.Sprintf("Job %q", diff.ID), nil, diff.Fields, diff.Objects)
	for _, g := range diff.TaskGroups {
		inGroup := inJob.part(g.Type, fmt.Sprintf("Group %q", g.Name), nil, g.Fields, g.Objects)
		for _, t := range g.Tasks {
			inGroup.part(t.Type, fmt.Sprintf("Task %q", t.Name), t.Annotations, t.Fields, t.Objects)
		}
	}
}

// part prints a job, group or task, and returns the printer for what is inside it. All the fields of one that
// comes or goes are differences, so they show only on request.
func (p diffPrinter) part(kind, title string, notes []string, fields []*nomad.FieldDiff, objects []*nomad.ObjectDiff) diffPrinter {
	p.line(kind, title, notes)
	if kind == structdiff.Edited || p.verbose {
		p.deeper().contents(fields, objects)
	}
	return p.deeper()
}

func (p diffPrinter) deeper() diffPrinter {
	p.indent += "  "
	return p
}

func (p diffPrinter) contents(fields []*nomad.FieldDiff, objects []*nomad.ObjectDiff) {
	for _, f := range fields {
		switch {
		case f.Type != structdiff.None && strings.Contains(f.Old+f.New, "\n"):
			p.line(f.Type, f.Name+":", f.Annotations)
			p.deeper().text(f.Old, f.New)
		case f.Type == structdiff.Added:
			p.line(f.Type, fmt.Sprintf("%s: %q", f.Name, f.New), f.Annotations)
		case f.Type == structdiff.Deleted:
			p.line(f.Type, fmt.Sprintf("%s: %q", f.Name, f.Old), f.Annotations)
		default:
			p.line(f.Type, fmt.Sprintf("%s: %q => %q", f.Name, f.Old, f.New), f.Annotations)
		}
	}
	for _, o := range objects {
		p.line(o.Type, o.Name, nil)
		p.deeper().contents(o.Fields, o.Objects)
	}
}

// text prints the lines that differ between two texts, with a few of those around them.
func (p diffPrinter) text(before, after string) {
	_, hunks, _ := strings.Cut(string(linediff.Diff("", []byte(before), "", []byte(after))), "\n@@")
	for line := range strings.Lines("@@" + hunks) {
		switch text := screen.Prose(strings.TrimSuffix(line[1:], "\n")); line[0] {
		case '+':
			p.out.Printf("%s%s %s\n", p.indent, screen.Green.Paint("+"), text)
		case '-':
			p.out.Printf("%s%s %s\n", p.indent, screen.Red.Paint("-"), text)
		case ' ':
			p.out.Printf("%s  %s\n", p.indent, text)
		default:
			p.out.Printf("%s%s\n", p.indent, screen.Cyan.Paint(strings.TrimSpace(line)))
		}
	}
}

func (p diffPrinter) line(kind, text string, notes []string) {
	var mark screen.Styled
	switch kind {
	case structdiff.Added:
		mark = screen.Green.Paint("+")
	case structdiff.Deleted:
		mark = screen.Red.Paint("-")
	case structdiff.Edited:
		mark = screen.Yellow.Paint("~")
	default:
		return
	}
	p.out.Printf("%s%s %s%s\n", p.indent, mark, text, screen.Cyan.Paint(screen.If(len(notes) > 0, " ("+strings.Join(notes, ", ")+")")))
}
