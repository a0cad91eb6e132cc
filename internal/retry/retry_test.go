package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	pauses := Backoff(3, 20)
	var got []time.Duration
	for range 5 {
		got = append(got, pauses.NextBackOff())
	}
	if want := []time.Duration{3, 6, 12, 20, 20}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Sleep(ctx, time.Hour); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}
