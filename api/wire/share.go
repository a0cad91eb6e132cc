package wire

import "time"

const (
	// SharesPath answers GET with a list of [Share].
	SharesPath = "/v1/caravan/shares"
	// SharePath has a prefix for its ID, and takes job. An empty PUT makes the share and DELETE removes it. Both answer
	// with an empty object.
	SharePath = "/v1/caravan/share/{id}"
)

// Share lets a job read the variables at a prefix and under it.
type Share struct {
	Namespace string
	Job       string
	Prefix    string
	Created   time.Time
}
