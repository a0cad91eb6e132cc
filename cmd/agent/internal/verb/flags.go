package verb

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v3"
)

// Bool returns a flag that is off unless it is given.
func Bool(name, usage string) cli.Flag { return &cli.BoolFlag{Name: name, Usage: usage} }

// String returns a flag that takes a text.
func String(name, usage string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Validator: checkText}
}

// checkText refuses bytes that JSON would replace without a word, as a shell in a Latin-1 locale gives.
func checkText(word string) error {
	if !utf8.ValidString(word) {
		return errors.New("it is not UTF-8 text")
	}
	return nil
}

// Strings returns a flag that may be given many times.
func Strings(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage + " (repeatable)"}
}

// Number returns a flag that takes a number that is not negative.
func Number(name, usage string) cli.Flag {
	return &cli.Uint64Flag{Name: name, Usage: usage, Config: cli.IntegerConfig{Base: 10}}
}

// Verbose returns the flag that [Call.ID] honours.
func Verbose() cli.Flag { return Bool("verbose", "show whole IDs and more detail") }

// Yes returns the flag that [Call.Confirm] honours.
func Yes() cli.Flag { return Bool("yes", "ask no questions") }

// Reads adds to a command's own flags those that [Call.Show] honours.
func Reads(flags ...cli.Flag) []cli.Flag {
	return append(flags, Bool("json", "print JSON"), String("t", "print through this Go template"), Verbose())
}

// Lists is both [Reads] and [Paged].
func Lists(flags ...cli.Flag) []cli.Flag { return Reads(Paged(flags...)...) }

// Paged adds to a command's own flags those that [List] honours.
func Paged(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		String("filter", `list only what matches this expression, such as 'Status == "running"'`),
		Number("per-page", "list at most this many"),
		String("page-token", "go on from where a page ended"))
}

// PageFlags names the flags of [Paged], and any others, for [Call.Unused].
func PageFlags(others ...string) []string {
	return append([]string{"filter", "per-page", "page-token"}, others...)
}

// Pairs reads words of the form KEY=VALUE.
func Pairs(words []string) (map[string]string, error) {
	pairs := make(map[string]string, len(words))
	for i, word := range words {
		key, value, ok := strings.Cut(word, "=")
		if !ok || key == "" {
			// The word is not quoted back, as it may be a secret that lost its key.
			return nil, fmt.Errorf("pair %d of %d is not of the form KEY=VALUE", i+1, len(words))
		}
		if err := checkText(word); err != nil {
			return nil, fmt.Errorf("pair %d of %d: %w", i+1, len(words), err)
		}
		pairs[key] = value
	}
	return pairs, nil
}
