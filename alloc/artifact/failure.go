package artifact

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// shortestHidden keeps values such as "1" from blotting out half of a message.
	shortestHidden = 4
	// longestMessage bounds what a server can have put into a task's events.
	longestMessage = 1000
)

// finalError is a failure that another try would only repeat.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func final(err error) error { return finalError{err} }

func finalf(format string, args ...any) error { return final(fmt.Errorf(format, args...)) }

// Retryable reports whether an error from Fetch may go away if it is called again.
func Retryable(err error) bool {
	_, isFinal := errors.AsType[finalError](err)
	return !isFinal
}

// failure rewrites an error for users. It does not wrap the error, whose text may hold credentials.
func (f *fetch) failure(err error) error {
	message := regexp.MustCompile(`[a-z]+://[^\s"']+`).ReplaceAllStringFunc(err.Error(), Describe)
	for _, secret := range f.credentials() {
		if len(secret) >= shortestHidden {
			message = strings.ReplaceAll(message, secret, "[redacted]")
		}
	}
	if f.staging != "" {
		message = strings.NewReplacer(f.tree()+"/", "", f.staging+"/", "").Replace(message)
	}
	message = strings.Join(strings.Fields(message), " ")
	cleaned := fmt.Errorf("artifact %s: %.*s", Describe(f.spec.Source), longestMessage, message)
	if Retryable(err) {
		return cleaned
	}
	return final(cleaned)
}

// credentials returns what may be secret, in case a server says it back.
func (f *fetch) credentials() []string {
	var all []string
	for _, value := range f.spec.Headers {
		all = append(all, value)
	}
	if u := f.source.url; u != nil {
		password, _ := u.User.Password()
		all = append(all, password, u.User.Username())
		for option, values := range u.Query() {
			if !slices.Contains([]string{"checksum", "archive", "filename", "ref", "depth"}, option) {
				all = append(all, values...)
			}
		}
	}
	return all
}
