package firewall

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/bell"
	"caravan/internal/retry"
)

const (
	// settle lets a reload, which is many changes, get on before the rules are looked at.
	settle = 100 * time.Millisecond
	// legacyEvery is how often the rules of iptables-legacy are looked at, since nothing tells of a change to those.
	legacyEvery = 10 * time.Second
	// longestPause bounds the wait after restore has failed.
	longestPause = time.Minute
)

// Keep calls restore now and after every change to the host's rules, until ctx ends. restore must change nothing if
// nothing is missing. While it fails it is called again, and failed is told each time.
func Keep(ctx context.Context, restore func() error, failed func(error)) error {
	changes, err := subscribe()
	if err != nil {
		return err
	}
	defer changes.Close()
	changed := bell.New()
	go func() {
		// What a message says does not matter, nor that some were lost because too many came.
		for message := make([]byte, 1); ; changed.Ring() {
			if _, err := changes.Read(message); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
		}
	}()
	pauses := retry.Backoff(settle, longestPause)
	for {
		pause := settle
		if err := restore(); err != nil {
			failed(err)
			pause = pauses.NextBackOff()
		} else {
			pauses.Reset()
			var due <-chan time.Time
			if legacyInUse() {
				due = time.After(legacyEvery)
			}
			select {
			case <-due:
			case <-changed:
			case <-ctx.Done():
			}
		}
		if retry.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

func subscribe() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)}); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("bind", err)
	}
	return os.NewFile(uintptr(fd), "changes to nftables"), nil
}
