package template

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
)

// digest sums up what the last rendering read, and lets go of it. It is nil if that was nothing.
func (r *reads) digest(secret []byte) []byte {
	if len(r.answers) == 0 {
		return nil
	}
	sum := hmac.New(sha256.New, secret)
	for _, answer := range r.answers {
		_ = json.NewEncoder(sum).Encode(answer) // all are plain data
	}
	r.answers = nil
	return sum.Sum(nil)
}

// digestFile is the path of the digest of the values that a template's file was rendered from. It is not synced: after
// a reboot tasks start over, and their templates are rendered afresh.
type digestFile string

// holds reports whether the file was rendered from the same values. With none, they cannot have changed.
func (d digestFile) holds(digest []byte) bool {
	stored, _ := os.ReadFile(string(d))
	return bytes.Equal(stored, digest)
}

func (d digestFile) remove() error {
	if err := os.Remove(string(d)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// write may fail, as on a full disk. Without the digest, any output that differs from the file counts as a change.
func (d digestFile) write(digest []byte) {
	if digest != nil {
		_ = os.WriteFile(string(d), digest, 0o600)
	}
}
