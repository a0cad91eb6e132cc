package model

import (
	"cmp"

	"github.com/google/uuid"
)

// These IDs are all UUID-shaped.
type (
	// NodeID is a node's identity. It outlives changes of name and address.
	NodeID string
	// AllocID names one copy of a group on one node.
	AllocID string
	// RevisionID names one version of a job. Unlike version numbers, it is unique across a partition.
	RevisionID string
	// EvalID names an evaluation.
	EvalID string
	// DeploymentID names a deployment.
	DeploymentID string
	// TokenID names an API token without revealing it.
	TokenID string
)

// NewID returns a random ID.
func NewID[ID ~string]() ID { return ID(uuid.NewString()) }

// Short returns the prefix of an ID that is shown to people.
func Short[ID ~string](id ID) string { return string(id[:min(len(id), 8)]) }

// DefaultNamespace holds the jobs and variables that name no other.
const DefaultNamespace = "default"

// JobKey names a job across all its versions.
type JobKey struct {
	Namespace string
	ID        string
}

// String returns the ID, with the namespace in front unless it is the default.
func (k JobKey) String() string {
	if k.Namespace == DefaultNamespace {
		return k.ID
	}
	return k.Namespace + "/" + k.ID
}

// Compare orders keys by namespace, then ID.
func (k JobKey) Compare(other JobKey) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.ID, other.ID))
}

// Index is a reading of the cluster's hybrid clock: microseconds since 1970, raised where needed so that a
// write is always above every write that its node had seen. It stays below 2^53.
type Index uint64

// Stamp says when a record was made and last changed. The store fills it in.
type Stamp struct {
	CreateIndex Index `codec:"-"`
	ModifyIndex Index `codec:"-"`
	// Original is the encoding that the value was read from, if that has fields which this release does not know. The
	// store puts those back whenever it encodes the value, or a copy of it.
	Original string `codec:"-" json:"-"`
}

// Stamped gives the store access to the stamp of any value that embeds one.
func (s *Stamp) Stamped() *Stamp { return s }

// Digest is a hash of part of a job. Equal digests mean equal parts.
type Digest [16]byte
