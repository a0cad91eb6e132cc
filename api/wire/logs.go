package wire

import (
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// LogFrame is part of a log. Beside Nomad's parameters, a request for logs takes since and until, in RFC 3339, which
// keep the lines that began in that period, and times, which has each frame hold output of one time.
type LogFrame struct {
	nomad.StreamFrame

	Time time.Time `json:",omitzero"` // when the output arrived
}
