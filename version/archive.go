package version

import "strings"

// archived is filled in by git archive, as .gitattributes asks, so that a source tarball knows its commit.
const archived = "$Format:%H$"

// fromArchive returns the commit that git has put in place of the placeholder, or "".
func fromArchive(text string) string {
	if strings.HasPrefix(text, "$") {
		return ""
	}
	return text[:min(len(text), 12)]
}
