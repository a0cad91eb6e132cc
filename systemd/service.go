package systemd

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-systemd/v22/daemon"
)

// mealsPerTimeout is how often the watchdog is fed within its timeout, so that a stall of most of it is forgiven.
const mealsPerTimeout = 3

// Service is this process's line to the service manager. Where there is none, its methods do nothing.
type Service struct {
	// Log hears of messages that could not be sent.
	Log *slog.Logger
}

// Supervised reports whether a service manager waits to hear from this process.
func Supervised() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// Ready says that the service has started, or has finished reloading.
func (s Service) Ready() { s.notify(daemon.SdNotifyReady) }

// Reloading says that the service is reading its configuration again. Ready must follow.
func (s Service) Reloading() { s.notify(daemon.SdNotifyReloading) }

// Stopping says that the service is ending, and asks for at least so much time to do it in.
func (s Service) Stopping(needs time.Duration) {
	s.notify(fmt.Sprintf("%s\nEXTEND_TIMEOUT_USEC=%d", daemon.SdNotifyStopping, needs.Microseconds()))
}

// Status sets the line that `systemctl status` shows, which stays after the process has ended.
func (s Service) Status(text string) {
	// A second line would be another message, and systemd drops a status that is not UTF-8 or fills its buffer.
	const maxBytes = 2048
	line := strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
	s.notify("STATUS=" + strings.ToValidUTF8(line[:min(len(line), maxBytes)], ""))
}

func (s Service) notify(message string) {
	if _, err := daemon.SdNotify(false, message); err != nil {
		s.Log.Warn("cannot reach systemd", "error", err)
	}
}

// FeedWatchdog feeds the unit's watchdog each time that alive returns nil, until ctx ends. Without a watchdog it
// returns at once.
func (s Service) FeedWatchdog(ctx context.Context, alive func(context.Context) error) error {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if timeout == 0 {
		return err
	}
	interval := timeout / mealsPerTimeout
	for meals := time.Tick(interval); ; {
		check, cancel := context.WithTimeout(ctx, interval)
		err := alive(check)
		cancel()
		if err == nil {
			s.notify(daemon.SdNotifyWatchdog)
		} else if ctx.Err() == nil {
			s.Log.Error("systemd will restart the agent unless it recovers", "error", err)
		}
		select {
		case <-meals:
		case <-ctx.Done():
			return nil
		}
	}
}
