// Package route matches Nomad's paths. net/http's mux cannot: a job's ID may hold slashes and still be followed
// by more of the path, as in /v1/job/report/dispatch-17/summary.
package route

import (
	"net/url"
	"strings"
)

// Pattern is a path in which {id}, and after it {name}, stand for any text that is not empty.
type Pattern string

// Match is the text that stood for a pattern's wildcards.
type Match struct{ ID, Name string }

// Index finds the pattern that fits a path.
type Index struct {
	exact map[string]bool
	wild  []template
}

// template is a pattern cut at its wildcards. The middle is empty unless there are two.
type template struct {
	pattern            Pattern
	head, middle, tail string
}

// Add puts a pattern into the index.
func (x *Index) Add(pattern Pattern) {
	head, tail, wild := strings.Cut(string(pattern), "{id}")
	if !wild {
		if x.exact == nil {
			x.exact = map[string]bool{}
		}
		x.exact[head] = true
		return
	}
	t := template{pattern: pattern, head: head, tail: tail}
	if middle, end, named := strings.Cut(tail, "{name}"); named {
		t.middle, t.tail = middle, end
	}
	x.wild = append(x.wild, t)
}

// Find returns the pattern that leaves the least of a path to its wildcards, or "" if none fits. The path is
// still escaped, so that a slash sent as %2F is always part of an ID.
func (x *Index) Find(path string) (Pattern, Match) {
	if x.exact[path] {
		return Pattern(path), Match{}
	}
	var (
		best    Pattern
		match   Match
		literal int
	)
	for i := range x.wild {
		t := &x.wild[i]
		if size := len(t.head) + len(t.middle) + len(t.tail); size > literal {
			if m, ok := t.match(path); ok {
				best, match, literal = t.pattern, m, size
			}
		}
	}
	return best, match
}

func (t *template) match(path string) (m Match, ok bool) {
	m.ID, ok = strings.CutPrefix(path, t.head)
	if !ok {
		return m, false
	}
	m.ID, ok = strings.CutSuffix(m.ID, t.tail)
	if !ok {
		return m, false
	}
	if t.middle != "" {
		m.ID, m.Name, _ = strings.Cut(m.ID, t.middle)
		if m.Name == "" {
			return m, false
		}
	}
	id, idErr := url.PathUnescape(m.ID)
	name, nameErr := url.PathUnescape(m.Name)
	return Match{id, name}, id != "" && idErr == nil && nameErr == nil
}
