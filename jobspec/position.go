package jobspec

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
)

// positions says where in a file each setting is, by its path.
type positions map[string]hcl.Range

// locate gives each problem its position.
func (ps positions) locate(problems Problems) Problems {
	if len(ps) == 0 || len(problems) == 0 {
		return problems
	}
	const label = `\["(?:[^"\\]|\\.)*"\]\.`
	parts := regexp.MustCompile(`(?s)^(group` + label + `)?(task` + label + `)?(.*)$`)
	for i, p := range problems {
		part := parts.FindStringSubmatch(p.Path)
		problems[i].Position = position(ps.find(part[1], part[2], part[3]))
	}
	return problems
}

// find returns where a setting is written: in its task or, if inherited, in its group or job.
// A setting that is not written at all is placed at the nearest block around it.
func (ps positions) find(group, task, setting string) hcl.Range {
	owners := []string{group + task, task} // a task may stand in the job without a group
	if task == "" {
		owners = owners[:1]
	}
	if inheritable(setting) {
		owners = append(owners, group, "")
	}
	for ; setting != ""; setting = setting[:max(strings.LastIndexAny(setting, ".["), 0)] {
		for _, owner := range owners {
			if where, written := ps[owner+setting]; written {
				return where
			}
		}
	}
	if where, written := ps[strings.TrimSuffix(group+task, ".")]; written {
		return where
	}
	return ps[""]
}

func inheritable(setting string) bool {
	block, _, _ := strings.Cut(setting, ".")
	switch block {
	case "update", "migrate", "reschedule", "restart", "vault", "secret":
		return true
	}
	return false
}

func position(where hcl.Range) string {
	if where.Start.Line == 0 {
		return where.Filename
	}
	return fmt.Sprintf("%s:%d", where.Filename, where.Start.Line)
}

// excerpt returns the line around an offset, shortened if it is long.
func excerpt(source []byte, offset int) string {
	const reach = 80
	offset = min(offset, len(source))
	before, after := source[max(offset-reach, 0):offset], source[offset:min(offset+reach, len(source))]
	before = before[bytes.LastIndexByte(before, '\n')+1:]
	after, _, _ = bytes.Cut(after, []byte("\n"))
	printable := func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}
	return strings.TrimSpace(strings.Map(printable, string(before)+string(after)))
}
