package systemd

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"caravan/internal/bubble"
)

// manager plays the service manager's end of the socket. next waits for a message.
func manager(t *testing.T) (service Service, next func() string) {
	t.Helper()
	name := "@caravan-test-" + strconv.Itoa(os.Getpid()) + t.Name()
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: name})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	t.Setenv("NOTIFY_SOCKET", name)
	return Service{Log: slog.New(slog.NewTextHandler(t.Output(), nil))}, func() string {
		buffer := make([]byte, 1<<16)
		n, err := conn.Read(buffer)
		if err != nil {
			t.Error(err)
		}
		return string(buffer[:n])
	}
}

func TestAnyStatusIsOneMessageThatSystemdAccepts(t *testing.T) {
	service, next := manager(t)
	rapid.Check(t, func(t *rapid.T) {
		piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\nREADY=1", "\xff", "\x00", strings.Repeat("é", 3000)}))
		service.Status(strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), ""))
		if got := next(); !strings.HasPrefix(got, "STATUS=") || strings.ContainsAny(got, "\n\x00") || !utf8.ValidString(got) || len(got) > 4096 {
			t.Fatalf("sent %q", got)
		}
	})
}

func TestWatchdogIsFedOnlyWhileAlive(t *testing.T) {
	service, next := manager(t)
	t.Setenv("WATCHDOG_USEC", "30000000")
	t.Setenv("WATCHDOG_PID", strconv.Itoa(os.Getpid()))
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		began := time.Now()
		err := service.FeedWatchdog(ctx, func(ctx context.Context) error {
			if age := time.Since(began); age == 10*time.Second || age == 20*time.Second {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		if err != nil {
			t.Fatal(err)
		}
	})
	service.Ready()
	meals := 0
	for next() == "WATCHDOG=1" {
		meals++
	}
	if meals != 3 {
		t.Errorf("fed %d times, and not only at 0, 30 and 40 seconds", meals)
	}
}

func TestNoWatchdogCostsNothing(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "")
	err := Service{}.FeedWatchdog(t.Context(), func(context.Context) error {
		t.Error("the agent was asked whether it is alive")
		return errors.ErrUnsupported
	})
	if err != nil {
		t.Fatal(err)
	}
}
