package consul

import (
	"regexp"
	"sync"
)

// checkComparisons matches a comparison with a field of Checks. The first group is what precedes that word, and the
// second or third what follows it. Last comes a quoted text, so that nothing inside one is taken for a comparison.
var checkComparisons = sync.OnceValue(func() *regexp.Regexp {
	const (
		quoted   = `"(?:[^"\\]|\\.)*"|` + "`[^`]*`"
		value    = `(?:` + quoted + `|[\w./-]+)`
		field    = `\.[A-Za-z]\w*`
		operator = `(?:\s*[=!]=\s*|\s+(?:not\s+)?(?:contains|matches)\s+)`
	)
	return regexp.MustCompile(`(` + value + `\s+(?:not\s+)?in\s+)Checks(` + field + `)` +
		`|\bChecks(` + field + `(?:` + operator + value + `|\s+is\s+(?:not\s+)?empty))|` + quoted)
})

// overAnyCheck spells out what Consul implies in a filter of instances: a comparison such as Checks.Status == critical
// holds if it does for any one of the checks. Today's library of filters takes only an index after a list's name.
func overAnyCheck(filter string) string {
	return checkComparisons().ReplaceAllStringFunc(filter, func(match string) string {
		parts := checkComparisons().FindStringSubmatch(match)
		before, after := parts[1], parts[2]+parts[3]
		if after == "" {
			return match
		}
		return "(any Checks as check { " + before + "check" + after + " })"
	})
}
