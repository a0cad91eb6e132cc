package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	"filippo.io/keygen"
)

const keySize = 32

// NewKey returns a fresh cluster key, as text.
func NewKey() string {
	key := make([]byte, keySize)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key)
}

// Keyring holds the cluster key, from which every other key derives. While the key is being rotated it holds
// several: the first is used, and all are accepted.
type Keyring struct{ keys []*key }

type key struct {
	secret    []byte
	sealer    cipher.AEAD
	authority func() *Authority
	signer    func() *rsa.PrivateKey
}

// ParseKeyring reads the text of a key file: one key a line.
func ParseKeyring(text string) (*Keyring, error) {
	ring := new(Keyring)
	for i, word := range strings.Fields(text) {
		secret, err := base64.StdEncoding.DecodeString(word)
		if err != nil || len(secret) != keySize {
			return nil, fmt.Errorf("key %d is not %d bytes in base64, as `agent keygen` prints them", i+1, keySize)
		}
		k := &key{secret: secret}
		block, err := aes.NewCipher(k.derive("seal"))
		if err != nil {
			return nil, err
		}
		k.sealer, err = cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		k.authority = sync.OnceValue(func() *Authority { return newAuthority(k) })
		k.signer = sync.OnceValue(func() *rsa.PrivateKey { return must(keygen.RSA(2048, k.derive("workload identity"))) })
		ring.keys = append(ring.keys, k)
	}
	if len(ring.keys) == 0 {
		return nil, errors.New("it holds no key: make one with `agent keygen`")
	}
	return ring, nil
}

// derive returns the key for one purpose. Knowing it tells nothing of the others.
func (k *key) derive(purpose string) []byte {
	return must(hkdf.Key(sha256.New, k.secret, nil, "caravan "+purpose, keySize))
}

// Seal encrypts and authenticates data.
func (r *Keyring) Seal(plain []byte) []byte { return r.keys[0].sealer.Seal(nil, nil, plain, nil) }

// ErrWrongKey means that data was sealed under no key of this keyring, or has been changed since.
var ErrWrongKey = errors.New("no key in the cluster's key file fits: put the key that was in use back, as a further line")

// Unseal undoes Seal, and reports whether the data was sealed with the key that is now in use.
func (r *Keyring) Unseal(sealed []byte) (plain []byte, current bool, err error) {
	for i, k := range r.keys {
		if plain, err := k.sealer.Open(nil, nil, sealed, nil); err == nil {
			return plain, i == 0, nil
		}
	}
	return nil, false, ErrWrongKey
}

// Authority returns the cluster's certificate authority.
func (r *Keyring) Authority() *Authority { return r.keys[0].authority() }

// SigningKey returns the key that signs workload identities. The first call searches for its primes, which takes some
// tenths of a second. That search is specified, so every release finds the same.
func (r *Keyring) SigningKey() *rsa.PrivateKey { return r.keys[0].signer() }

// SigningKeys returns the signing key of each cluster key.
func (r *Keyring) SigningKeys() (keys []*rsa.PrivateKey) {
	for _, k := range r.keys {
		keys = append(keys, k.signer())
	}
	return keys
}

// must unwraps the result of a cryptographic call that fails only on malformed arguments.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
