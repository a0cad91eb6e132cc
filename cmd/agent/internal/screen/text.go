package screen

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Prose is text whose line breaks and tabs are meant, and so are not escaped.
type Prose string

// Tone is a way to set text apart, as the parameter of a terminal's "select graphic rendition".
type Tone string

// The tones.
const (
	Plain  Tone = ""
	Bold   Tone = "1"
	Faint  Tone = "2"
	Red    Tone = "31"
	Green  Tone = "32"
	Yellow Tone = "33"
	Cyan   Tone = "36"
)

// Styled is text with a tone, which shows only on a screen that has colour.
type Styled struct {
	Text string
	Tone Tone
}

// Paint gives the tone to a text.
func (t Tone) Paint(text string) Styled { return Styled{text, t} }

// State paints the name of a status by how welcome it is.
func State[Word ~string](word Word) Styled {
	switch word {
	case "running", "ready", "successful", "success", "healthy", "calm", "reachable":
		return Green.Paint(string(word))
	case "pending", "paused", "blocked", "warning", "busy", "away", "unknown", "ineligible", "draining":
		return Yellow.Paint(string(word))
	case "failed", "failure", "lost", "unhealthy", "down", "disconnected", "critical", "unreachable":
		return Red.Paint(string(word))
	default:
		return Plain.Paint(string(word))
	}
}

// printable formats a value with its control characters escaped.
type printable struct {
	value  any
	colour bool
}

// Format implements [fmt.Formatter].
func (p printable) Format(f fmt.State, verb rune) {
	_, _ = io.WriteString(f, p.render(fmt.FormatString(f, verb))) // fmt buffers in memory
}

func (p printable) render(format string) string {
	switch value := p.value.(type) {
	case Styled:
		text := Escape(fmt.Sprintf(format, value.Text))
		if p.colour && value.Tone != Plain {
			return "\x1b[" + string(value.Tone) + "m" + text + "\x1b[0m"
		}
		return text
	case Prose:
		return escape(fmt.Sprintf(format, value), "\n\t")
	default:
		return Escape(fmt.Sprintf(format, value))
	}
}

// Escape spells out whatever could move a terminal's cursor, change its state or reorder its text.
func Escape(text string) string { return escape(text, "") }

func escape(text, keep string) string {
	var b strings.Builder
	b.Grow(len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		malformed := r == utf8.RuneError && size == 1
		if malformed || controls(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

func controls(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Width returns how many columns of a terminal a line of escaped text takes.
func Width(text string) (columns int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		case r < utf8.RuneSelf || !unicode.Is(unicode.Mn, r):
			columns++
		}
	}
	return columns
}

// ShellWord quotes a word if a shell would take any of it for syntax, so that a printed command can be pasted.
func ShellWord(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./+@:", r)
	}
	if word == "" || strings.ContainsFunc(word, special) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}
