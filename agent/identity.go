package agent

import (
	"context"
	"crypto/rsa"
	"fmt"

	"github.com/go-jose/go-jose/v4"

	"caravan/alloc/credentials"
	"caravan/alloc/identity"
	"caravan/alloc/vault"
	"caravan/model"
	"caravan/store"
)

func (a *Agent) newCredentials() (provider *credentials.Provider, err error) {
	cfg := a.Config()
	provider = &credentials.Provider{
		SigningKey: func() *rsa.PrivateKey { return a.Keyring().SigningKey() }, Issuer: cfg.Server.OIDCIssuer, Secret: a.parts.Secret,
		VaultIdentity: cfg.Vault.Identity.Spec(), ExtraClaims: cfg.Vault.Identity.ExtraClaims, Log: a.log,
	}
	if cfg.Vault.Enabled {
		provider.Vault, err = vault.NewClient(cfg.Vault.Client())
	}
	if err != nil {
		return nil, fmt.Errorf("vault: %w", err)
	}
	return provider, nil
}

// runVault revokes the tokens of allocs that have ended.
func (a *Agent) runVault(ctx context.Context) error {
	if a.credentials.Vault == nil {
		return nil
	}
	a.Keyring().SigningKey() // which takes a moment the first time, and the first task should not wait for it
	return a.credentials.Vault.Run(ctx)
}

// PublicKeys returns the keys that verify the identities of the cluster's tasks.
//
// Those of all keys in the key file are among them, so in a rotation verifiers know a new key before any node signs with
// it. So are those of the tokens that live tasks hold, or removing the old key from the file would break these.
func (a *Agent) PublicKeys() jose.JSONWebKeySet {
	return identity.KeySet(a.publicKeys(func(v *store.View) (reports []*model.Report) {
		for _, node := range v.Nodes() {
			if node.Member != nil { // a node that has been forgotten vouches for no key
				reports = append(reports, v.Reports(node.ID)...)
			}
		}
		return reports
	}))
}

func (a *Agent) publicKeys(pick func(*store.View) []*model.Report) (keys []identity.PublicKey) {
	for _, key := range a.Keyring().SigningKeys() {
		keys = append(keys, identity.PublicKeyOf(key))
	}
	for _, report := range store.Get(a.store, pick) {
		if report != nil && report.Live() {
			for i := range report.Tasks {
				keys = append(keys, report.Tasks[i].SigningKeys...)
			}
		}
	}
	return keys
}

// verifyIdentity returns the alloc and task whose default identity a token is. Any other identity is for showing to
// some other party, which must not be able to use it here.
func (a *Agent) verifyIdentity(token string) (id model.AllocID, task string, ok bool) {
	claims, err := identity.Verify(token, a.Now(), func(id model.AllocID) []identity.PublicKey {
		return a.publicKeys(func(v *store.View) []*model.Report { return []*model.Report{v.Report(id)} })
	})
	return claims.Alloc, claims.Task, err == nil && claims.IsDefault()
}
