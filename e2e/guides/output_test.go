package guides_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// varying matches what differs from one run to the next.
var varying = regexp.MustCompile(`\b(` + strings.Join([]string{
	`[0-9a-f]{8}[0-9a-f-]*`,       // an ID
	`[mn]\d`,                      // a node
	`192\.0\.2\.\d+(:[23]\d{4})?`, // its address, with a dynamic port
	`(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(\.\d+)?Z?`, // a time
	`(\d+(\.\d+)?(ms|s|m|h|d))+`,                     // a duration
}, "|") + `)\b`)

func normalize(line string) string {
	return varying.ReplaceAllString(strings.Join(strings.Fields(line), " "), "*")
}

// matches returns an error unless the output has the lines that a page shows, in that order. A page may leave lines
// out, and has "..." for a part of one.
func matches(output, shown string) error {
	rest := strings.Split(output, "\n")
	for line := range strings.Lines(shown) {
		if line = strings.TrimSpace(line); line == "" || line == "..." {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(normalize(line)), `\.\.\.`, ".*") + "$")
		for found := false; !found; rest = rest[1:] {
			if len(rest) == 0 {
				return fmt.Errorf("the line\n%s\nis missing or out of order in\n%s", line, output)
			}
			found = pattern.MatchString(normalize(rest[0]))
		}
	}
	return nil
}

func TestShownOutputIsHeldToWhatMatters(t *testing.T) {
	const output = "ID        Node  Status\n5be1c0a9  m2    running\n3 of 3 healthy after 1.5s\n"
	for shown, want := range map[string]bool{
		"ID Node Status\n0d4f77aa n1 running": true,
		"...\n3 of 3 healthy after 20ms":      true,
		"3 of 3 ...":                          true,
		"3 of 3":                              false,
		"2 of 3 ...":                          false,
		"0d4f77aa n1 failed":                  false,
		"3 of 3 ...\nID Node Status":          false,
		"ID Node Status\nID Node Status":      false,
	} {
		if err := matches(output, shown); (err == nil) != want {
			t.Errorf("for %q, want a match: %t; got %v", shown, want, err)
		}
	}
}
