package agent

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/uuid"

	"caravan/internal/durable"
	"caravan/model"
)

// identityFile holds the node's ID and its secret, a line each. Peers can rebuild state.db, but not this.
const identityFile = "node-id"

// markPath returns where a node notes its latest write: see [store.WriteMark].
func markPath(node model.NodeID) string { return filepath.Join("/run/caravan-writes", string(node)) }

// lockDataDir makes the data folder and takes it for this process, until the returned file is closed.
func lockDataDir(dir string) (*os.File, error) {
	// Tasks that run as other users must pass through it, but nobody needs to list it.
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the data folder: %w", err)
	}
	if err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return folder, nil
	}
	folder.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another agent is using the data folder %s: stop it, or give this one a data_dir of its own", dir)
	}
	return nil, fmt.Errorf("cannot lock the data folder %s: %w", dir, err)
}

// identify returns the node's ID and secret, and whether it had them before.
func identify(dir string) (id model.NodeID, secret []byte, known bool, err error) {
	path := filepath.Join(dir, identityFile)
	text, err := os.ReadFile(path)
	known = !errors.Is(err, fs.ErrNotExist)
	if !known {
		text = []byte(string(model.NewID[model.NodeID]()) + "\n" + rand.Text() + "\n")
		_, err = durable.Replace(path, bytes.NewReader(text), 0o600)
	}
	if err != nil {
		return "", nil, false, fmt.Errorf("cannot keep the node's ID: %w", err)
	}
	lines := strings.Fields(string(text))
	if len(lines) != 2 || uuid.Validate(lines[0]) != nil {
		return "", nil, false, fmt.Errorf("%s is damaged: put it back from a backup, or empty the data folder to join as a new node", path)
	}
	return model.NodeID(lines[0]), []byte(lines[1]), known, nil
}
