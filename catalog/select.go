package catalog

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"caravan/model"
)

// Routable keeps, in place, the instances that a proxy should send requests to. A proxy pays no heed to checks, and
// routes to all that it is told of. The list must hold all instances of each service that is in it.
//
// An instance whose checks do not pass is left out, or each rollout would fail the requests that reach a task
// before it listens. There is one exception. Say that all replicas check a database, which is slow for a moment:
// all checks fail at once, and an empty list would have the proxy drop the route and answer 404 to everyone. So
// while no instance of a service passes, those that have been healthy before stay.
func Routable(endpoints []model.Endpoint) []model.Endpoint {
	anyPasses := map[Key]bool{}
	for _, e := range endpoints {
		if !e.InDoubt() {
			anyPasses[KeyOf(e)] = true
		}
	}
	return slices.DeleteFunc(endpoints, func(e model.Endpoint) bool {
		return e.InDoubt() && (anyPasses[KeyOf(e)] || !wasHealthy(e.Alloc))
	})
}

func wasHealthy(a *model.Alloc) bool { return a.Report.Health.Verdict == model.Healthy }

// Choose picks up to count instances for a key, by rendezvous hashing of their IDs. Keys spread evenly over the
// instances, and one that comes or goes moves few keys.
func Choose[T any](instances []T, id func(T) string, key string, count int) []T {
	scores := make(map[string][]byte, len(instances))
	for _, instance := range instances {
		score := sha256.Sum256([]byte(key + "\x00" + id(instance)))
		scores[id(instance)] = score[:]
	}
	ranked := slices.Clone(instances)
	slices.SortFunc(ranked, func(a, b T) int { return bytes.Compare(scores[id(a)], scores[id(b)]) })
	return ranked[:min(count, len(ranked))]
}
