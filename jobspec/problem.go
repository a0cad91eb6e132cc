package jobspec

import (
	"strings"

	"caravan/model"
)

// Problem is one error or warning about a job.
type Problem struct {
	// Path names the setting as a job file would, as in group["web"].task["app"].resources.cpu.
	Path    string
	Message string
	// Position is the file and line, as in "web.nomad.hcl:12", if the job came from a file. For a valid file
	// in JSON it is the file alone.
	Position string
	// Excerpt is the text of that line, for an error in reading the file.
	Excerpt string
}

// String returns the problem on one line, and any excerpt below it.
func (p Problem) String() string {
	line := p.Message
	for _, prefix := range []string{p.Path, p.Position} {
		if prefix != "" {
			line = prefix + ": " + line
		}
	}
	if p.Excerpt != "" {
		line += "\n    " + p.Excerpt
	}
	return line
}

// Problems is a list of errors or of warnings. As an error it wraps a fault of the kind [model.Invalid].
type Problems []Problem

// String returns the problems, one a line. It is empty if there are none.
func (ps Problems) String() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Error returns the problems, one a line.
func (ps Problems) Error() string { return ps.String() }

// Unwrap lets callers tell an invalid job from a failure of their own.
func (ps Problems) Unwrap() error { return &model.Fault{Kind: model.Invalid, Message: ps.String()} }
