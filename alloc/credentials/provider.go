// Package credentials gives a task its workload identities and its Vault token, and replaces them before they end.
//
// What a task was given is kept in a file at the top of its alloc's folder, encrypted under the node's own secret. So the
// next agent goes on with the same tokens and leases, the task is not disturbed, and none of it is in the cluster's state.
package credentials

import (
	"crypto/rsa"
	"log/slog"
	"strings"
	"time"

	"caravan/alloc/identity"
	"caravan/alloc/vault"
	"caravan/model"
)

// Provider is what the tasks of one node share.
type Provider struct {
	// SigningKey returns the key that is now in use.
	SigningKey func() *rsa.PrivateKey
	// Issuer is the iss of every identity. It may be empty.
	Issuer string
	// Secret is the node's own, and must be the same after the agent has restarted.
	Secret []byte

	// Vault is nil if the node has none.
	Vault *vault.Client
	// VaultIdentity is for the tasks that have no identity of that name.
	VaultIdentity model.WorkloadIdentity
	// ExtraClaims are added to each identity for Vault. Their values may hold the references of [ClaimReferences].
	ExtraClaims map[string]string

	Log *slog.Logger
}

// Needed reports whether a task is given any credentials.
func Needed(task *model.Task) bool {
	return task.Vault != nil || len(task.Secrets) > 0 || len(task.AllIdentities()) > 0
}

// ClaimReferences returns the values of the ${...} references that extra claims may hold.
func ClaimReferences(a *model.Alloc, task *model.Task, node *model.Node) map[string]string {
	var spec model.Vault
	if task.Vault != nil {
		spec = *task.Vault
	}
	return map[string]string{
		"job.region": model.Region, "job.namespace": a.Job.Namespace, "job.id": a.Job.Family().ID, "job.node_pool": a.Spec.NodePool,
		"group.name": a.Group, "alloc.id": string(a.ID), "task.name": task.Name,
		"node.id": string(node.ID), "node.datacenter": node.Datacenter, "node.pool": node.Pool, "node.class": node.Class,
		"vault.cluster": "default", "vault.namespace": spec.Namespace, "vault.role": spec.Role,
	}
}

// sign returns a token for one of a task's identities, and the key that verifies it.
func (p *Provider) sign(task *Task, spec model.WorkloadIdentity, now time.Time) (string, identity.PublicKey, error) {
	claims := identity.NewClaims(task.Alloc, task.Spec.Name, spec, p.Issuer, now)
	if block := task.Spec.Vault; block != nil && spec.Name == model.VaultIdentity {
		claims.VaultRole, claims.VaultNamespace, claims.Extra = block.Role, block.Namespace, p.extraClaims(task)
	}
	key := p.SigningKey()
	token, err := identity.Sign(claims, key)
	return token, identity.PublicKeyOf(key), err
}

func (p *Provider) extraClaims(task *Task) map[string]string {
	if len(p.ExtraClaims) == 0 {
		return nil
	}
	var pairs []string
	for name, value := range ClaimReferences(task.Alloc, task.Spec, task.Node) {
		pairs = append(pairs, "${"+name+"}", value)
	}
	replacer, claims := strings.NewReplacer(pairs...), map[string]string{}
	for name, value := range p.ExtraClaims {
		claims[name] = replacer.Replace(value)
	}
	return claims
}
