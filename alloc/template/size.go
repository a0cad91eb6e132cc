package template

import (
	"cmp"
	"fmt"
	"strings"

	"caravan/model"
)

// maxActionText bounds the text of all actions together. The parser makes a node of a hundred bytes out of each
// word, so one action that fills a job would take a small node's memory.
const maxActionText = 512 << 10

// checkSize refuses a template that would take too much to parse.
func checkSize(text string, spec *model.Template) error {
	left, right := cmp.Or(spec.LeftDelim, "{{"), cmp.Or(spec.RightDelim, "}}")
	if strings.Count(text, left) > maxActions {
		return fmt.Errorf("it holds more than %d actions", maxActions)
	}
	for size := 0; ; {
		_, action, found := strings.Cut(text, left)
		if !found {
			return nil
		}
		length := actionLength(action, right)
		text, size = action[length:], size+length
		if size > maxActionText {
			return fmt.Errorf("its actions hold more than %d KiB of text", maxActionText>>10)
		}
	}
}

// actionLength returns where the action ends that a text is the inside of. Within quotes or a comment, the right
// delimiter does not end it.
func actionLength(text, right string) int {
	if !strings.ContainsAny(right[:1], "}])>%#@!?~^&;") { // such a delimiter can also be part of a word
		return len(text)
	}
	closer := "" // of the quote or comment that is open
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case closer == "" && strings.HasPrefix(rest, right):
			return i + len(right)
		case closer == "" && strings.HasPrefix(rest, "/*"):
			closer = "*/"
			i++
		case closer == "" && strings.ContainsAny(rest[:1], "\"'`"):
			closer = rest[:1]
		case rest[0] == '\\' && (closer == `"` || closer == "'"):
			i++
		case closer != "" && strings.HasPrefix(rest, closer):
			i += len(closer) - 1
			closer = ""
		}
	}
	return len(text)
}
