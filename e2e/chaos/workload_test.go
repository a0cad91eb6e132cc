package chaos_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"caravan/e2e/chaos"
	"caravan/e2e/harness"
)

const (
	clockJob    = "clock"
	dispatchJob = "errand"
	batchCount  = 3
	// pace is the mean time between two requests.
	pace = 450 * time.Millisecond
)

// workload is the cluster's users. They ask any node, whatever state it is in, and remember what they were promised.
// A request that fails may or may not have been carried out.
type workload struct {
	*run

	serial int

	mu        sync.Mutex
	slots     []string        // batch work that must finish
	variables map[string]bool // true for those that must exist, false for those that must not
	purged    []string        // jobs that must not exist
	releases  []string        // those that the rolling service may end on
	released  bool            // one of them has been acknowledged in this round
	temporary string          // a service that is to be purged in this round
	doubts    [][]string      // commands to repeat in the calm, since their outcome is not known
}

func service(id string, count int, release, group string) harness.Job {
	return harness.Job{
		ID: id, Count: count, Group: group, Task: `kill_timeout = "20s"`,
		Script: chaos.Prelude("-", release) + "sleep 7200 & wait",
	}
}

func rolling(release string) harness.Job {
	job := service(chaos.Rolling, chaos.Replicas, release, "network {\nport \"http\" { static = 8080 }\n}")
	job.Job, job.Update = fmt.Sprintf("meta { release = %q }", release), "max_parallel = 2"
	return job
}

func batch(id, slot, seconds string) harness.Job {
	return harness.Job{
		ID: id, Type: "batch", Task: `kill_timeout = "20s"`,
		Script: chaos.Prelude(slot, "") + "sleep " + seconds + " & wait; note done",
	}
}

func newWorkload(r *run) *workload {
	clock, errand := batch(clockJob, "$NOMAD_JOB_ID", "0.1"), batch(dispatchJob, "$NOMAD_META_token", "0.5")
	clock.Job, errand.Job = `periodic { crons = ["* * * * * * *"] }`, `parameterized { meta_required = ["token"] }`
	for i, job := range []harness.Job{
		service(chaos.Replicated, chaos.Replicas, "", ""),
		service(chaos.Singleton, 1, "", ""),
		service(chaos.Pinned, 1, "", "disconnect { replace = false }"),
		rolling("r0"), clock, errand,
	} {
		r.Nodes[i%len(r.Nodes)].RunJob(job.String())
	}
	r.startStateful()
	return &workload{run: r, variables: map[string]bool{}, releases: []string{"r0"}}
}

// begin starts a round's requests. rest ends them, and waits for those that are under way.
func (w *workload) begin(random *rand.Rand) (rest func()) {
	// Only what every node is known to have is purged: the order of a write and a purge that race is nobody's promise.
	w.serial++
	w.temporary, w.released = "temp-"+strconv.Itoa(w.serial), false
	w.Nodes[0].RunJob(service(w.temporary, 2, "", "").String())
	for _, n := range w.Nodes {
		n.AwaitAllocs(w.temporary, "running", 2)
	}
	purges := [][]string{{"job", "stop", "-purge", "-detach", w.temporary}}
	for _, path := range slices.Sorted(maps.Keys(w.variables)) {
		if w.variables[path] && len(purges) < 4 {
			purges = append(purges, []string{"var", "purge", path})
			w.variables[path] = false
		}
	}
	w.purged = append(w.purged, w.temporary)
	random.Shuffle(len(purges), func(i, j int) { purges[i], purges[j] = purges[j], purges[i] })

	var requests sync.WaitGroup
	resting := make(chan struct{})
	requests.Go(func() {
		for {
			select {
			case <-time.After(time.Duration(random.Int64N(int64(2 * pace)))):
			case <-resting:
				w.doubt(purges...)
				return
			}
			w.serial++
			n, name := pick(random, w.Nodes), strconv.Itoa(w.serial)
			request := pick(random, []func(*harness.Node, string){w.dispatch, w.dispatch, w.submitBatch, w.putVariable, w.contend, w.rollOut})
			if random.IntN(3) == 0 {
				request = w.dataRequest(random)
			}
			if len(purges) > 0 && random.IntN(3) == 0 {
				command := purges[0]
				purges, request = purges[1:], func(n *harness.Node, _ string) { w.purge(n, command) }
			}
			requests.Go(func() { request(n, name) })
		}
	})
	return func() {
		close(resting)
		requests.Wait()
	}
}

// acknowledged notes a request's outcome and, if it succeeded, what follows from that.
func (w *workload) acknowledged(n *harness.Node, what, name string, result harness.Result, remember func()) bool {
	if result.Code != 0 {
		w.note(chaos.Remark, n.Name, "%s %s failed: %.160s", what, name, result.Stderr)
		w.count("requests that failed")
		return false
	}
	w.note(chaos.Remark, n.Name, "%s %s is acknowledged", what, name)
	w.count("requests acknowledged: " + what)
	w.mu.Lock()
	defer w.mu.Unlock()
	remember()
	return true
}

// dispatch asks twice with one token, as a client does that has missed the answer.
func (w *workload) dispatch(n *harness.Node, name string) {
	token := "token-" + name
	for range 2 {
		result := n.Try("job", "dispatch", "-detach", "-meta", "token="+token, "-idempotency-token", token, dispatchJob)
		w.acknowledged(n, "dispatch", token, result, func() { w.slots = append(w.slots, token) })
	}
}

func (w *workload) submitBatch(n *harness.Node, name string) {
	job := batch("batch-"+name, "$NOMAD_ALLOC_NAME", "1")
	job.Count = batchCount
	w.acknowledged(n, "batch", job.ID, n.TryJob("run", job.String(), "-detach"), func() {
		for index := range batchCount {
			w.slots = append(w.slots, fmt.Sprintf("%s.g[%d]", job.ID, index))
		}
	})
}

func (w *workload) putVariable(n *harness.Node, name string) {
	path := "kept/" + name
	w.acknowledged(n, "var put", path, n.Try("var", "put", path, "by="+n.Name), func() { w.variables[path] = true })
}

// contend writes a variable that both sides of a partition write. They need only agree on it afterwards.
func (w *workload) contend(n *harness.Node, name string) {
	w.acknowledged(n, "var put", "contended="+name, n.Try("var", "put", "-force", "contended", "value="+name), func() {})
}

func (w *workload) rollOut(n *harness.Node, name string) {
	release := "r" + name
	w.mu.Lock()
	w.releases = append(w.releases, release)
	w.mu.Unlock()
	w.acknowledged(n, "rollout", release, n.TryJob("run", rolling(release).String(), "-detach"), func() {
		if !w.released {
			w.releases, w.released = w.releases[1:], true // the one that the round began with is out of the running
		}
	})
}

func (w *workload) purge(n *harness.Node, command []string) {
	if !w.acknowledged(n, command[0]+" purge", command[len(command)-1], n.Try(command...), func() {}) {
		w.doubt(command)
	}
}

func (w *workload) doubt(commands ...[]string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doubts = append(w.doubts, commands...)
}

// settleDoubts repeats the purges that were never acknowledged, and only those.
func (w *workload) settleDoubts() {
	for _, command := range w.doubts {
		harness.Until(w.t, "a purge", func() error {
			result := w.Nodes[0].Try(command...)
			if strings.Contains(result.Stderr, "no job") || strings.Contains(result.Stderr, "no variable") {
				return nil
			}
			return result.Err()
		})
	}
	w.doubts = nil
}
