package harness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"caravan/internal/retry"
)

// Patience bounds each wait. It is far more than anything takes, since no test is a measure of speed.
const Patience = 60 * time.Second

// Poll calls holds until it returns nil. If the time runs out first, it returns the last error.
func Poll(patience time.Duration, holds func() error) error {
	deadline := time.Now().Add(patience)
	pauses := retry.Backoff(5*time.Millisecond, 100*time.Millisecond)
	for {
		if err := holds(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pauses.NextBackOff())
	}
}

// Until waits until holds returns nil. Its errors say what is so instead.
func Until(tb testing.TB, what string, holds func() error) {
	tb.Helper()
	if err := Poll(Patience, holds); err != nil {
		tb.Fatalf("waited in vain for %s: %v", what, err)
	}
}

// Must ends the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Equal returns an error unless two values are the same.
func Equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// Contains returns an error unless a text has all the parts.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text)
		}
	}
	return nil
}
