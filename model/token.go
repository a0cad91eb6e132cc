package model

import "time"

// Role is what a token may do. Each role may do all that those before it may.
type Role uint8

// The roles.
const (
	// ReadOnly sees jobs, allocs, nodes and logs, but no variable, alloc file or password.
	ReadOnly Role = iota + 1
	// Deploy also changes jobs and variables, and looks inside allocs.
	Deploy
	// Admin also manages nodes and tokens. It is root on every node.
	Admin
)

// String returns the role's name.
func (r Role) String() string { return [...]string{"none", "read-only", "deploy", "admin"}[r] }

// Token grants access to the API. Only the hash of its secret is kept.
type Token struct {
	Stamp

	ID      TokenID
	Name    string
	Hash    [32]byte
	Role    Role
	RawExec bool // a deploy token may submit raw_exec tasks, which are root on their node
	Created time.Time
	Expires time.Time // zero for never
	// Namespaces, if there are any, are the only ones in which the role holds.
	Namespaces []string
}

// Revocation says that a token must never work again, whatever snapshot is restored. It is kept for ever.
type Revocation struct {
	Stamp

	Token TokenID
}
