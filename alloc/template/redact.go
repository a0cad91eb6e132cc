package template

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"caravan/internal/redact"
)

// secrets is the values that a rendering has read and no message may show.
type secrets struct{ values []string }

func (s *secrets) add(value string) { s.values = append(s.values, value) }

// addAll adds every text in a value that was decoded from JSON.
func (s *secrets) addAll(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, inner := range value {
			s.addAll(inner)
		}
	case []any:
		for _, inner := range value {
			s.addAll(inner)
		}
	default:
		s.add(fmt.Sprint(value))
	}
}

// redact is for the names of what a template asks for, which it may have made from a value.
func (s *secrets) redact(message string) string { return redact.Values(message, s.values) }

// refusal is an error of this package's own, which quotes no value other than a name that was asked for.
type refusal string

func (r refusal) Error() string { return string(r) }

func refusef(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// explain rewrites an error of execution for users. A function's own message may quote its arguments in any disguise, such as
// cut, escaped or encoded, so once a secret has been read only what is known to quote none is let through.
func (s *secrets) explain(err error) error {
	message := strings.TrimPrefix(err.Error(), "template: ")
	// Both the place and the action come from the template's text. The first ">: " can only cut the action short.
	place, problem, placed := strings.Cut(message, ">: ")
	place += ">: "
	if !placed {
		place, problem = "", message
	}
	if own, ok := errors.AsType[refusal](err); ok {
		if strings.Contains(place, "<"+enterFunction+">") {
			place = ""
		}
		return errors.New(place + s.redact(string(own)))
	}
	harmless := regexp.MustCompile(`^(map has no entry for key|wrong type for value|wrong number of args|` +
		`can't evaluate field|nil pointer evaluating|invalid value; expected|template "[^"]*" not defined|` +
		`error calling (eq|ne|lt|le|gt|ge): (incompatible types|invalid type) for comparison)`)
	if len(s.values) == 0 || harmless.MatchString(problem) {
		return errors.New(message)
	}
	return errors.New(place + "it failed on the value that it was given (the reason is withheld, as it may quote a secret)")
}
