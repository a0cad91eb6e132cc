// Package identity signs and verifies the tokens that say which task their bearer is. They are JWTs with Nomad's claims.
//
// Each signing key derives from a cluster key. So every node has the same ones, and none is stored or sent.
package identity

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/uuid"

	"caravan/model"
)

// Algorithm is the one that Nomad signs with, and so the one that every verifier which was set up for Nomad allows.
const Algorithm = jose.RS256

// clockSkew is how far a token's start is put back, for a verifier whose clock is behind.
const clockSkew = time.Minute

// Claims is what a token says.
type Claims struct {
	jwt.Claims

	Namespace string        `json:"nomad_namespace"`
	Job       string        `json:"nomad_job_id"`
	Alloc     model.AllocID `json:"nomad_allocation_id"`
	Task      string        `json:"nomad_task"`

	VaultRole      string            `json:"vault_role,omitempty"`
	VaultNamespace string            `json:"vault_namespace,omitempty"`
	Extra          map[string]string `json:"extra_claims,omitempty"`
}

// NewClaims returns the claims of one of a task's identities. A periodic or dispatched child goes by its parent's ID, so
// that one policy serves all of its launches.
func NewClaims(a *model.Alloc, task string, spec model.WorkloadIdentity, issuer string, now time.Time) Claims {
	job := a.Job.Family()
	claims := Claims{Namespace: job.Namespace, Job: job.ID, Alloc: a.ID, Task: task, Claims: jwt.Claims{
		ID: uuid.NewString(), Issuer: issuer, Audience: spec.Audience,
		Subject:  strings.Join([]string{model.Region, job.Namespace, job.ID, a.Group, task, spec.Name}, ":"),
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now.Add(-clockSkew)),
	}}
	if len(spec.Audience) == 0 && spec.Name == model.DefaultIdentity {
		claims.Audience = jwt.Audience{model.DefaultAudience}
	}
	if spec.TTL > 0 {
		claims.Expiry = jwt.NewNumericDate(now.Add(spec.TTL))
	}
	return claims
}

// IsDefault reports whether these are the claims of a task's default identity. No identity's name has a colon.
func (c Claims) IsDefault() bool { return strings.HasSuffix(c.Subject, ":"+model.DefaultIdentity) }

// PublicKey is the public half of a signing key, in PKCS #1.
type PublicKey = []byte

// PublicKeyOf returns the key that verifies what a private one signs.
func PublicKeyOf(key *rsa.PrivateKey) PublicKey { return x509.MarshalPKCS1PublicKey(&key.PublicKey) }

// describe names a key by its thumbprint, which every node works out alike.
func describe(key *rsa.PublicKey) (jose.JSONWebKey, error) {
	described := jose.JSONWebKey{Key: key, Algorithm: string(Algorithm), Use: "sig"}
	thumbprint, err := described.Thumbprint(crypto.SHA256)
	described.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return described, err
}

// Sign returns a token.
func Sign(claims Claims, key *rsa.PrivateKey) (string, error) {
	described, err := describe(&key.PublicKey)
	if err != nil {
		return "", err
	}
	described.Key = key
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: Algorithm, Key: described}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}

// KeySet returns keys as verifiers fetch them: each once, and in one order. It leaves out any that is malformed.
func KeySet(keys []PublicKey) (set jose.JSONWebKeySet) {
	keys = slices.CompactFunc(slices.SortedFunc(slices.Values(keys), slices.Compare), slices.Equal)
	for _, encoded := range keys {
		key, err := x509.ParsePKCS1PublicKey(encoded)
		if err != nil {
			continue
		}
		if described, err := describe(key); err == nil {
			set.Keys = append(set.Keys, described)
		}
	}
	return set
}

// Verify returns the claims of a token that is in date, and is signed by one of the keys that keysFor gives for its alloc.
func Verify(token string, now time.Time, keysFor func(model.AllocID) []PublicKey) (Claims, error) {
	var unchecked, claims Claims
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{Algorithm})
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&unchecked) != nil {
		return Claims{}, errors.New("it is not a workload identity")
	}
	if err := parsed.Claims(KeySet(keysFor(unchecked.Alloc)), &claims); err != nil {
		return Claims{}, fmt.Errorf("its signature does not hold: %w", err)
	}
	if err := claims.ValidateWithLeeway(jwt.Expected{Time: now}, 0); err != nil {
		return Claims{}, err
	}
	return claims, nil
}
