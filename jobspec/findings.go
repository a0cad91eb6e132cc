package jobspec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"caravan/internal/suggest"
	"caravan/jobspec/expr"
	"caravan/jobspec/hcljob"
)

// maxMessage cuts short a message that quotes a huge value.
const maxMessage = 1000

// findings collects what is wrong with a job, so that all of it can be reported at once.
type findings struct {
	errors, warnings Problems
}

// place is a block of a job, to which findings can be attached.
type place struct {
	findings *findings
	path     string
}

// root returns the place of the job itself.
func (f *findings) root() place { return place{findings: f} }

// full reports whether further errors would be dropped.
func (f *findings) full() bool { return len(f.errors) >= hcljob.MaxDiagnostics }

// in returns the place of a setting or block inside this one.
func (p place) in(name string) place {
	if p.path == "" || name == "" {
		return place{p.findings, p.path + name}
	}
	return place{p.findings, p.path + "." + name}
}

// named returns the place of a block that has a label.
func (p place) named(block, label string) place {
	return p.in(block).extended("[" + strconv.Quote(label[:min(len(label), expr.MaxName)]) + "]")
}

// nth returns the place of one of several blocks without labels.
func (p place) nth(block string, index int) place {
	return p.in(block).extended("[" + strconv.Itoa(index) + "]")
}

func (p place) extended(suffix string) place { return place{p.findings, p.path + suffix} }

func (p place) errorf(setting, format string, args ...any) {
	p.add(&p.findings.errors, setting, format, args...)
}

func (p place) warnf(setting, format string, args ...any) {
	p.add(&p.findings.warnings, setting, format, args...)
}

func (p place) add(list *Problems, setting, format string, args ...any) {
	if len(*list) < hcljob.MaxDiagnostics {
		message := fmt.Sprintf("%.*s", maxMessage, fmt.Sprintf(format, args...))
		*list = append(*list, Problem{Path: p.in(setting).path, Message: message})
	}
}

// refuse reports a setting, if it is used, that needs a feature which Caravan lacks.
func (p place) refuse(used bool, setting, feature, remedy string) {
	if used {
		p.errorf(setting, "%s is not supported; %s", feature, remedy)
	}
}

// moot warns of a setting, if it is used, that changes nothing here.
func (p place) moot(used bool, setting, reason string) {
	if used {
		p.warnf(setting, "has no effect: %s", reason)
	}
}

// require reports a setting that is empty.
func (p place) require(setting, value string) {
	if value == "" {
		p.errorf(setting, "is required")
	}
}

// atLeast returns a setting's value, and reports one that is too small.
func atLeast[T cmp.Ordered](p place, setting string, value, least T) T {
	if value < least {
		p.errorf(setting, "must be at least %v, not %v", least, value)
	}
	return value
}

// within returns a setting's value, and reports one that is out of range.
func within[T cmp.Ordered](p place, setting string, value, least, most T) T {
	if value < least || value > most {
		p.errorf(setting, "must be from %v to %v, not %v", least, most, value)
	}
	return value
}

// oneOf returns a setting's value, and reports one that is not among the valid ones.
func oneOf[T ~string](p place, setting, value string, valid ...T) T {
	if !slices.Contains(valid, T(value)) {
		names := make([]string, len(valid))
		for i, name := range valid {
			names[i] = string(name)
		}
		p.errorf(setting, "%q is not one of %q%s", value, names, suggest.Lazy(value, slices.Values(names)))
	}
	return T(value)
}

// nameSet holds the names that are taken among blocks of one kind.
type nameSet map[string]bool

// add reports a name that is in the set already.
func (s nameSet) add(p place, setting, name string) {
	if s[name] {
		p.errorf(setting, "%q is used twice", name)
	}
	s[name] = true
}

// valueOf returns what an optional setting holds, or the zero value.
func valueOf[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}
