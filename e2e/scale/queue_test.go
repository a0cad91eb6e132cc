package scale

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
	"caravan/model"
)

// BenchmarkQueue runs dispatches one at a time under caravan_max_running, on 3 nodes, with few and with many others
// queued behind them. It reports what each costs to queue and to run, and how soon it starts after the one before.
func BenchmarkQueue(b *testing.B) {
	const measured = 200
	for _, behind := range []int{sized(100), sized(10000)} {
		b.Run(strconv.Itoa(behind), func(b *testing.B) {
			c := roomyCluster(b, 3)
			api := connect(b, c.Nodes[0])
			// The first dispatch holds its turn until it is stopped, and so does the one after those that are measured.
			script := fmt.Sprintf(`[ "$NOMAD_META_hold" ] && %s; %s`, harness.Idle, stamp(c))
			job := newJob("work", nomad.JobTypeBatch, script, 1)
			job.ParameterizedJob = &nomad.ParameterizedJobConfig{MetaOptional: []string{"hold"}}
			job.Meta = map[string]string{model.MetaMaxRunning: "1"}
			harness.Must(b, api.register(job))
			dispatch := func(hold string) (*nomad.JobDispatchResponse, error) {
				response, _, err := api.Jobs().Dispatch("work", map[string]string{"hold": hold}, nil, "", nil)
				return response, err
			}
			queue := func(count int, hold string) {
				inParallel(b, count, func(int) error {
					_, err := dispatch(hold)
					return err
				})
			}
			first, err := dispatch("yes")
			harness.Must(b, err)
			api.await(first.DispatchedJobID, 1, 0)
			queue(measured, "")
			queue(behind, "yes")

			report(b, cpuOf(b, c, func() { queue(measured, "yes") })/measured, "queue-cpu-ms")
			report(b, cpuOf(b, c, func() {
				_, _, err := api.Jobs().Deregister(first.DispatchedJobID, false, nil)
				harness.Must(b, err)
				awaitStamps(b, c, measured)
			})/measured, "run-cpu-ms")
			reportGaps(b, c)
		})
	}
}

// BenchmarkAfter runs a chain of jobs on 3 nodes, each of which names the one before it in caravan_after. It reports how
// soon each starts after that one.
func BenchmarkAfter(b *testing.B) {
	steps := max(2, sized(100))
	c := roomyCluster(b, 3)
	api := connect(b, c.Nodes[0])
	for i := steps - 1; i >= 0; i-- {
		job := newJob(fmt.Sprint("step-", i), nomad.JobTypeBatch, stamp(c), 1)
		if i > 0 {
			job.Meta = map[string]string{model.MetaAfter: fmt.Sprint("step-", i-1)}
		}
		harness.Must(b, api.register(job))
	}
	awaitStamps(b, c, steps)
	reportGaps(b, c)
}

// stamp returns a script that notes the time and exits.
func stamp(c *harness.Cluster) string { return "exec date +%s%N >> " + c.Out + "/stamps" }

func awaitStamps(b *testing.B, c *harness.Cluster, count int) {
	b.Helper()
	harness.Until(b, "the tasks to run", func() error { return harness.Equal(len(c.Lines("stamps")), count) })
}

// reportGaps reports the times from each task's stamp to the next one's.
func reportGaps(b *testing.B, c *harness.Cluster) {
	b.Helper()
	var gaps []time.Duration
	var last int64
	for _, line := range c.Lines("stamps") {
		at, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
		harness.Must(b, err)
		if last != 0 {
			gaps = append(gaps, time.Duration(at-last))
		}
		last = at
	}
	slices.Sort(gaps)
	report(b, ms(median(gaps)), "next-ms")
	report(b, ms(gaps[len(gaps)*95/100]), "next-p95-ms")
}

// cpuOf returns the milliseconds of CPU that Caravan takes during some work.
func cpuOf(b *testing.B, c *harness.Cluster, work func()) float64 {
	b.Helper()
	before := footprintOf(b, c).cpu()
	work()
	return ms(footprintOf(b, c).cpu() - before)
}
