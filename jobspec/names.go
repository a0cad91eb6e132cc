package jobspec

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"caravan/model"
)

// Limits on names, in bytes. A task's name is part of file names, which have room for 255.
const (
	maxName        = 200
	maxServiceName = 63
)

// checkName is for names that may be any text, but that appear in URLs, paths and terminals.
func checkName(at place, setting, name string) {
	isDots := func(segment string) bool { return segment == "." || segment == ".." }
	switch {
	case name == "":
		at.errorf(setting, "needs a name")
	case !nameFits(at, setting, name):
	case strings.ContainsFunc(name, unicode.IsControl):
		at.errorf(setting, "%q cannot hold control characters", name)
	case slices.ContainsFunc(strings.Split(name, "/"), isDots):
		at.errorf(setting, `%q cannot be, or pass through, "." or ".."`, name)
	}
}

// CheckJobID says why no job can have an ID.
func CheckJobID(id string) error {
	at := new(findings).root()
	checkName(at, "id", id)
	if len(at.findings.errors) > 0 {
		return at.findings.errors
	}
	return nil
}

// nameFits reports a name that is too long, and says whether it is not.
func nameFits(at place, setting, name string) bool {
	if len(name) > maxName {
		at.errorf(setting, "the name is longer than %d bytes", maxName)
	}
	return len(name) <= maxName
}

// checkTaskName also keeps a task's folder apart from the alloc's own.
func checkTaskName(at place, name string) {
	checkName(at, "", name)
	if strings.ContainsAny(name, `/\`) {
		at.errorf("", "a task's name is that of its folder, and cannot hold a slash")
	}
	if name == "alloc" {
		at.errorf("", `"alloc" is the folder that a group's tasks share; give the task another name`)
	}
}

// checkWord is for names of ASCII letters, digits and some punctuation.
func checkWord(at place, setting, word, punctuation string) {
	if !model.IsWord(word, punctuation) {
		at.errorf(setting, "%q must be 1 to %d letters, digits or %q", word, model.MaxWord, punctuation)
	}
}

// checkServiceName requires a DNS label, as far as can be told before references are resolved.
func checkServiceName(at place, name string) {
	label := withoutReferences(name)
	if len(label) > maxServiceName || !model.IsWord(label, "-") || strings.Trim(label, "-") != label {
		at.errorf("name", "%q must be a DNS label: up to %d letters, digits and inner dashes", name, maxServiceName)
	}
}

// withoutReferences puts one letter in place of each ${...}.
func withoutReferences(text string) string {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		_, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return out.String() + text
		}
		out.WriteString(before + "x")
		text = after
	}
}

func hasReference(text string) bool { return strings.Contains(text, "${") }

// staysInAlloc reports whether a path, taken from a folder this far down in a task's, is inside the alloc's.
func staysInAlloc(folder, relative string) bool {
	return filepath.IsLocal(path.Join("task", folder, relative))
}

// checkPath refuses a path that leaves the alloc. The node checks again once references are resolved.
func checkPath(at place, setting, folder, relative string) string {
	if !staysInAlloc(folder, relative) || strings.ContainsRune(relative, 0) {
		at.errorf(setting, "%q is outside the alloc's folder", relative)
	}
	return relative
}

// checkSignal returns a signal's whole name in upper case, as in SIGTERM for "term".
func checkSignal(at place, setting, name string) string {
	if name == "" {
		return ""
	}
	whole := "SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")
	whole = cmp.Or(map[string]string{"SIGIOT": "SIGABRT", "SIGCLD": "SIGCHLD", "SIGPOLL": "SIGIO"}[whole], whole)
	if unix.SignalNum(whole) == 0 {
		at.errorf(setting, "%q is not a signal such as SIGTERM or SIGHUP", name)
	}
	return whole
}
