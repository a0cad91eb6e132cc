package access

import (
	"crypto/sha512"
	"slices"
	"strings"

	"caravan/model"
)

// Scoped reports whether the caller is kept to some namespaces.
func (c Caller) Scoped() bool { return len(c.Namespaces) > 0 }

// reaches reports whether a verb in a namespace is within the caller's namespaces, whatever its role.
func (c Caller) reaches(verb Verb, namespace string) bool {
	switch {
	case !c.Scoped():
		return true
	case verb.InNamespace():
		return namespace == AllNamespaces || slices.Contains(c.Namespaces, namespace)
	default:
		return verb == ReadCluster
	}
}

// TokenHash returns what is stored of the secret of a token for these namespaces, or with none for all.
//
// A token for some namespaces has a hash function of its own, because of what an upgrade would do otherwise:
//
//  1. A node of the first release gets the token's record, and drops the namespaces, which it does not know.
//  2. It is shown the secret, finds the record by its SHA-256, and grants the role in every namespace.
//
// As it is, that node finds no record, and refuses the token. A prefix before the secret would not do, since the
// holder could send the prefix too.
func TokenHash(secret string, namespaces []string) Hash {
	if len(namespaces) > 0 {
		return scopedHashOf(secret)
	}
	return HashOf(secret)
}

func scopedHashOf(secret string) Hash { return sha512.Sum512_256([]byte(secret)) }

// ShownNode returns a node as the caller may see it: with the data of the caller's namespaces alone. The causes of a
// node's conditions, and the events that repeat them, name jobs of any namespace, such as those that fill its disk. So
// a scoped caller is told only their codes.
func (c Caller) ShownNode(n *model.NodeState) *model.NodeState {
	if n == nil || !c.Scoped() {
		return n
	}
	health := *n.Health
	health.Events, health.Conditions = nil, slices.Clone(health.Conditions)
	for i := range health.Conditions {
		condition := &health.Conditions[i]
		condition.Cause, condition.Remedy = string(condition.Code), "ask an admin of the cluster"
	}
	shown := *n
	shown.Health = &health
	shown.Copies = slices.DeleteFunc(slices.Clone(n.Copies), func(one *model.Copy) bool { return !c.May(ReadJobs, one.Namespace()) })
	return &shown
}

// ShownRefusal returns a node's reason to refuse work as the caller may see it. The detail of a refusal for
// pressure quotes the cause of a condition.
func (c Caller) ShownRefusal(refusal model.Refusal) model.Refusal {
	if c.Scoped() && strings.HasSuffix(refusal.Reason, " pressure") {
		refusal.Detail = "it is under " + refusal.Reason
	}
	return refusal
}
