package credentials

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/identity"
	"caravan/alloc/vault"
)

// The task's name follows each of these. Package allocdir serves no file whose name begins so.
const (
	recordPrefix = allocdir.NoteFile + ".credentials-"
	draftPrefix  = allocdir.NoteFile + ".new-credentials-"
)

// record is what a task has been given.
type record struct {
	Identities map[string]givenIdentity // by name
	VaultToken string
	// Vault may be ahead of VaultToken, while a new token is on its way to the task.
	Vault vault.State
	// Secrets has the values of the secret blocks, as secret.NAME.KEY.
	Secrets map[string]string
}

type givenIdentity struct {
	Token string
	// Keys verify this token and the one before it, which the task may use until it has read this one.
	Keys []identity.PublicKey
	// Due is when it is to be replaced, or zero for never.
	Due time.Time
}

func (p *Provider) cipher() (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, p.Secret, nil, "caravan credentials", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// load returns an empty record if there is none.
func (p *Provider) load(allocDir, task string) (saved record, err error) {
	sealed, err := os.ReadFile(filepath.Join(allocDir, recordPrefix+task))
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	sealer, err := p.cipher()
	if err != nil {
		return record{}, err
	}
	plain, err := sealer.Open(nil, nil, sealed, nil)
	if err != nil || json.Unmarshal(plain, &saved) != nil {
		return record{}, errors.New("the file is damaged")
	}
	return saved, nil
}

// store does not sync. What a power cut loses, the task loses too, and both start afresh.
func (p *Provider) store(allocDir, task string, given record) error {
	sealer, err := p.cipher()
	if err != nil {
		return err
	}
	plain, err := json.Marshal(given)
	if err != nil {
		return err
	}
	draft := filepath.Join(allocDir, draftPrefix+task)
	if err := os.WriteFile(draft, sealer.Seal(nil, nil, plain, nil), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(allocDir, recordPrefix+task))
}

// Release revokes the Vault tokens of an alloc that has no process left, and deletes what is kept of its credentials.
// That waits for the alloc's end, because a prestart task may have fetched credentials for the others.
func (p *Provider) Release(allocDir string) error {
	entries, err := os.ReadDir(allocDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		task, isRecord := strings.CutPrefix(entry.Name(), recordPrefix)
		if isRecord {
			given, loadErr := p.load(allocDir, task)
			if p.Vault != nil {
				p.Vault.Revoke(given.Vault)
			}
			err = errors.Join(err, loadErr)
		}
		if isRecord || strings.HasPrefix(entry.Name(), draftPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(allocDir, entry.Name())))
		}
	}
	return err
}
