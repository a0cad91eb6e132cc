package scheduler

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"caravan/model"
)

// idSource makes alloc IDs from a seed. The rest is mixed in so that even a seed used twice is most unlikely to
// give one ID twice.
type idSource struct {
	job  model.JobKey
	term model.Term
	now  time.Time
	seed uint64

	stream *rand.ChaCha8
}

func (s *idSource) next() model.AllocID {
	if s.stream == nil {
		s.stream = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, s.job, s.term, s.now.UnixNano(), s.seed)))
	}
	return model.AllocID(uuid.Must(uuid.NewRandomFromReader(s.stream)).String()) // the stream never fails
}

// deploymentID returns the ID of a version's deployment. Stewards on both sides of a partition arrive at the same
// one, and so write one record.
func deploymentID(job *model.Job) model.DeploymentID {
	return model.DeploymentID(uuid.NewSHA1(uuid.Nil, fmt.Append(nil, job.Key, job.Revision)).String())
}
