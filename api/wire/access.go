package wire

import (
	"time"

	"caravan/model"
)

// Role is a [model.Role] by its name.
type Role string

// The roles.
const (
	ReadOnly Role = "read-only"
	Deploy   Role = "deploy"
	Admin    Role = "admin"
)

// Parse returns the role of this name.
func (r Role) Parse() (model.Role, error) {
	for role := model.ReadOnly; role <= model.Admin; role++ {
		if role.String() == string(r) {
			return role, nil
		}
	}
	return 0, model.Invalid.Errorf("there is no role %q: use %s, %s or %s", r, ReadOnly, Deploy, Admin)
}

// TokenRequest asks for a new token.
type TokenRequest struct {
	Name    string
	Role    Role
	RawExec bool          // a deploy token may submit raw_exec tasks, which are root on their node
	TTL     time.Duration // zero for a token that never expires
	// Namespaces, if there are any, are the only ones in which the role is to hold.
	Namespaces []string `json:",omitempty"`
}

// Token describes a token without revealing it.
type Token struct {
	ID      model.TokenID
	Name    string
	Role    Role
	RawExec bool
	Created time.Time
	Expires time.Time `json:",omitzero"`
	// Namespaces is empty if the role holds in all.
	Namespaces []string `json:",omitempty"`
}

// NewToken is all that a laptop or a pipeline needs to connect. The secret is never shown again.
type NewToken struct {
	Token
	Secret  string
	Address string // the URL of this node's TCP API
	// CACert is the cluster's authority in PEM. It is empty unless Address is served under that authority.
	CACert string `json:",omitempty"`
}

// SignIn is a link that opens the dashboard, once, with the rights of whoever asked for it.
type SignIn struct {
	URL     string
	Expires time.Time
}
