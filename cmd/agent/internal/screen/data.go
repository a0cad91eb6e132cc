package screen

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
	"unicode"
)

// JSON prints a value for programs to read.
func (s *Screen) JSON(value any) error {
	var encoded, b strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "    ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder escapes only the control characters below the space.
	for _, r := range encoded.String() {
		if r >= unicode.MaxASCII && controls(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	s.print(b.String())
	return nil
}

// Template prints a value through the user's Go template.
func (s *Screen) Template(text string, value any) error {
	parsed, err := template.New("-t").Parse(text)
	if err != nil {
		return err
	}
	var b strings.Builder
	if err := parsed.Execute(&b, value); err != nil {
		return err
	}
	s.Printf("%s\n", Prose(strings.TrimSuffix(b.String(), "\n")))
	return nil
}
