package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"caravan/agent/config"
	"caravan/cluster"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
)

// maxKeyFile is room for far more keys than a rotation needs.
const maxKeyFile = 4 << 10

// settleKey returns the key that is there, or else the one that the user gives, or else a new one.
func (s *settings) settleKey(ctx context.Context, c *verb.Call) (*cluster.Keyring, error) {
	if exists(s.config.Cluster.KeyFile) {
		return keptKey(ctx, c, s.config)
	}
	// A new key could not open what an earlier install has stored.
	needed := len(s.config.Cluster.Join) > 0 || exists(filepath.Join(s.config.DataDir, "state.db"))
	if !needed && !c.IsSet("key-file") {
		s.newKey = cluster.NewKey() + "\n"
		return cluster.ParseKeyring(s.newKey)
	}
	ring, text, err := givenKey(ctx, c)
	s.newKey = text
	return ring, err
}

func keptKey(ctx context.Context, c *verb.Call, cfg *config.Config) (*cluster.Keyring, error) {
	kept, err := cfg.LoadKeyring()
	if err != nil || !c.IsSet("key-file") {
		return kept, err
	}
	given, _, err := givenKey(ctx, c)
	if err != nil {
		return nil, err
	}
	if _, _, err := kept.Unseal(given.Seal(nil)); err != nil {
		return nil, fmt.Errorf("%s is kept, and holds another key than -key-file\n"+
			"  To move this machine to another cluster, first run:  sudo agent uninstall -purge", cfg.Cluster.KeyFile)
	}
	return kept, nil
}

// givenKey reads the key from the user's file or from a prompt, and returns it with the text of a key file.
func givenKey(ctx context.Context, c *verb.Call) (ring *cluster.Keyring, text string, err error) {
	var given []byte
	switch fd, onTerminal := screen.Terminal(c.Reader); {
	case c.IsSet("key-file"):
		if _, isKey := cluster.ParseKeyring(c.String("key-file")); isKey == nil {
			return nil, "", errors.New("-key-file takes the name of a file, never the key, which other users could read in a command")
		}
		given, err = c.Text(ctx, c.String("key-file"), maxKeyFile)
	case onTerminal:
		c.Err.Printf("The cluster key (`sudo cat %s` on a node; it is not shown here): ", config.DefaultKeyFile)
		given, err = readSecret(ctx, fd)
		c.Err.Printf("\n")
	default:
		return nil, "", fmt.Errorf("this needs the cluster's key, and there is no terminal to ask on\n"+
			"  Copy %s from a node, and name it with -key-file", config.DefaultKeyFile)
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the cluster key: %w", err)
	}
	ring, err = cluster.ParseKeyring(string(given))
	if err != nil {
		return nil, "", fmt.Errorf("that is not a cluster key: %w\n  Give what this shows on a node:  sudo cat %s", err, config.DefaultKeyFile)
	}
	return ring, strings.TrimSpace(string(given)) + "\n", nil
}

// readSecret reads a line without echo. After Ctrl-C it leaves the terminal as it was.
func readSecret(ctx context.Context, fd int) ([]byte, error) {
	before, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	var secret []byte
	done := make(chan error, 1)
	go func() {
		var err error
		secret, err = term.ReadPassword(fd)
		done <- err
	}()
	select {
	case err := <-done:
		return secret, err
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), term.Restore(fd, before))
	}
}
