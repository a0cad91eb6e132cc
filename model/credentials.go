package model

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"
)

// The names of identities that have a meaning.
const (
	// DefaultIdentity is the one that Caravan's own API accepts.
	DefaultIdentity = "default"
	// VaultIdentity is the one with which a task logs in to Vault.
	VaultIdentity = "vault_default"
)

// DefaultAudience is that of a default identity which names none.
const DefaultAudience = "nomadproject.io"

// WorkloadIdentity describes a signed token that says which task its bearer is.
type WorkloadIdentity struct {
	Name     string
	Audience []string
	TTL      time.Duration // zero for a token that never expires, and so is never replaced

	Env      bool
	File     bool
	Filepath string // empty for the usual name in the secrets folder

	ChangeMode   ChangeMode
	ChangeSignal string
}

// AllIdentities lists the task's identities. The first release stored only Identity, which then stands for the default one.
func (t *Task) AllIdentities() []WorkloadIdentity {
	isDefault := func(id WorkloadIdentity) bool { return id.Name == DefaultIdentity }
	if t.Identity == (Identity{}) || slices.ContainsFunc(t.Identities, isDefault) {
		return t.Identities
	}
	given := t.Identity
	return append(slices.Clone(t.Identities), WorkloadIdentity{Name: DefaultIdentity, Env: given.Env, File: given.File, Filepath: given.Filepath})
}

// FurtherIdentities leaves out a default identity that never expires. The first release accepted that one with any
// audience, so a file that has it must keep its digest.
func (t *Task) FurtherIdentities() []WorkloadIdentity {
	return slices.DeleteFunc(slices.Clone(t.Identities), func(id WorkloadIdentity) bool { return id.Name == DefaultIdentity && id.TTL == 0 })
}

// Vault says how a task logs in to Vault, and is given its token.
type Vault struct {
	Role      string // empty for the node's, or else the auth method's
	Namespace string // empty for the node's
	Env       bool
	File      bool
	// LetExpire leaves the token to run out, for a task that needs it only to start.
	LetExpire bool

	ChangeMode   ChangeMode
	ChangeSignal string
}

// SecretProvider says where the values of a secret block are kept.
type SecretProvider string

// The providers.
const (
	FromVault     SecretProvider = "vault"
	FromVariables SecretProvider = "nomad"
)

// SecretBlock is a set of values that is read when a task is set up, and that its settings name as ${secret.NAME.KEY}.
type SecretBlock struct {
	Name     string
	Provider SecretProvider
	Path     string
	// Versioned is set for Vault's KV 2, which has the values one level down.
	Versioned bool
}

// SecretKeys lists the keys of one of its secret blocks that a task's settings name.
func (t *Task) SecretKeys(block string) []string {
	settings, _ := json.Marshal([]any{t.Config, t.Env, t.Meta, t.Artifacts}) // all are plain data
	return SecretKeysIn(string(settings), block)
}

// SecretKeysIn lists the keys of a secret block that a text names. In $${...} it names none.
func SecretKeysIn(text, block string) (keys []string) {
	reference := regexp.MustCompile(`(\$?)\$\{secret\.` + regexp.QuoteMeta(block) + `\.([^}"]+)\}`)
	for _, match := range reference.FindAllStringSubmatch(text, -1) {
		if match[1] == "" {
			keys = append(keys, match[2])
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
