// Package wire holds the paths and JSON bodies that Caravan adds to Nomad's HTTP API. The server, the command
// line and the dashboard all speak in these terms.
//
// Caravan's own endpoints live under /v1/caravan/ and follow Nomad's conventions: reads are GET and take index
// and wait, writes are PUT, jobs take namespace, durations are nanoseconds, and an error is a line of text.
// Where Caravan has more to say in one of Nomad's bodies, a type here embeds Nomad's and adds fields, which
// Nomad's own clients ignore.
package wire

import (
	"net/url"
	"strings"

	"caravan/model"
)

// The paths of Caravan's own endpoints. [Path] fills in an {id}.
const (
	// StatusPath answers GET with a [Status].
	StatusPath = "/v1/caravan/status"
	// ProblemsPath answers GET with a list of [Notice], the worst first. With the parameter job, they are that job's.
	ProblemsPath = "/v1/caravan/problems"
	// AcknowledgePath takes an empty PUT and answers with an empty object.
	AcknowledgePath = "/v1/caravan/problem/{id}/acknowledge"
	// LostValuePath answers GET with what a lost write held: a variable or a job, in Nomad's JSON.
	LostValuePath = "/v1/caravan/problem/{id}/value"
	// ReceiversPath answers GET with a list of [Receiver].
	ReceiversPath = "/v1/caravan/receivers"
	// ReceiverPath takes a PUT of a [ReceiverRequest], which it answers with a [Receiver], and DELETE.
	ReceiverPath = "/v1/caravan/receiver/{id}"
	// ReceiverTestPath takes an empty PUT, posts a test message, and answers with an empty object.
	ReceiverTestPath = "/v1/caravan/receiver/{id}/test"
	// WhyPath answers GET with a [Why].
	WhyPath = "/v1/caravan/job/{id}/why"
	// RemnantsPath answers GET with a list of [Remnant], which is empty once a purged job's tasks have ended.
	RemnantsPath = "/v1/caravan/job/{id}/remnants"
	// RebalancePath takes an empty PUT and answers with a [RebalanceResponse].
	RebalancePath = "/v1/caravan/job/{id}/rebalance"
	// MovePath takes a PUT of a [MoveRequest] and answers with a [MoveResponse].
	MovePath = "/v1/caravan/job/{id}/move"
	// DataPath answers GET with a list of [Data]. It takes node_id, and sizes=true to have each copy measured.
	DataPath = "/v1/caravan/data"
	// CopyPath takes DELETE, and answers with a [Deleted].
	CopyPath = "/v1/caravan/data/{id}"
	// TarPath answers GET with a copy's files as a tar, and takes pause=true. It takes a PUT of a tar, with overwrite=true,
	// dry_run=true, and the tar's size if that is known.
	TarPath = "/v1/caravan/data/{id}/tar"
	// ForgetPath takes an empty PUT and answers as Nomad's endpoint for a drain does.
	ForgetPath = "/v1/caravan/node/{id}/forget"
	// GCPath takes a PUT of a [GCRequest] and streams [GCEvent] values, one a line.
	GCPath = "/v1/caravan/gc"
	// TokensPath answers GET with a list of [Token], and a PUT of a [TokenRequest] with a [NewToken].
	TokensPath = "/v1/caravan/tokens"
	// TokenPath takes DELETE, which revokes the token, and answers with an empty object.
	TokenPath = "/v1/caravan/token/{id}"
	// SnapshotPath answers GET with an encrypted snapshot, and a PUT of those bytes with a [Restored].
	SnapshotPath = "/v1/caravan/snapshot"
	// SelfPath answers GET with a [Token] that holds the caller's own rights. It has no ID unless they come from
	// one of the cluster's tokens.
	SelfPath = "/v1/caravan/self"
	// SignInPath takes an empty PUT and answers with a [SignIn]. DELETE ends the caller's dashboard session.
	SignInPath = "/v1/caravan/ui/sign-in"
)

// Path puts an ID into one of the paths that take one.
func Path[ID ~string](pattern string, id ID) string {
	return strings.Replace(pattern, "{id}", url.PathEscape(string(id)), 1)
}

// Remnant is an alloc whose job has been purged, and which is not known to have ended.
type Remnant struct {
	ID       model.AllocID
	NodeName string
	Liveness Liveness // of its node
}
