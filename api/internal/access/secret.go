package access

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"caravan/internal/text"
)

// Hash is all that is kept of a secret. Secrets are random, so a fast hash is enough.
type Hash = [sha256.Size]byte

// HashOf returns the hash of a secret.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// NewSecret returns a random secret of at least 128 bits.
func NewSecret() string { return rand.Text() }

const maxSecretFile = 4 << 10

// AdminSecret returns the secret in a file that only its owner can read, and makes the file if need be. A file
// that a crash left empty is filled in.
func AdminSecret(path string) (string, error) {
	stored, err := text.ReadFile(path, maxSecretFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the admin token: %w", err)
	}
	if secret := strings.TrimSpace(string(stored)); secret != "" {
		return secret, nil
	}
	secret := NewSecret()
	if err := os.WriteFile(path, []byte(secret+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("write the admin token: %w", err)
	}
	return secret, nil
}
