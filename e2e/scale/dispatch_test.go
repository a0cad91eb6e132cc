package scale

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

// BenchmarkDispatch makes 20,000 dispatches of a short task, from 16 clients, on 3 nodes. Rates count tasks that
// have run, not requests that were answered.
func BenchmarkDispatch(b *testing.B) {
	const parts = 20
	part := sized(20000 / parts)
	c := roomyCluster(b, 3)
	own := footprintOf(b, c)
	var apis []client
	for _, n := range c.Nodes {
		apis = append(apis, connect(b, n))
	}
	job := newJob("work", nomad.JobTypeBatch, "echo $NOMAD_META_n >> "+c.Out+"/ran", 1)
	job.ParameterizedJob = &nomad.ParameterizedJobConfig{MetaRequired: []string{"n"}}
	harness.Must(b, apis[0].register(job))

	var took []time.Duration
	var total time.Duration
	for done := 0; done < parts*part; done += part {
		took = append(took, timed(func() {
			inParallel(b, part, func(i int) error {
				_, _, err := apis[i%len(apis)].Jobs().Dispatch("work", map[string]string{"n": strconv.Itoa(done + i)}, nil, "", nil)
				return err
			})
			harness.Until(b, "the tasks to run", func() error { return harness.Equal(len(c.Lines("ran")), done+part) })
		}))
		total += took[len(took)-1]
		if quarter := len(took) * 4 / parts; len(took)%(parts/4) == 0 {
			report(b, own.memoryMB()/3, fmt.Sprintf("MB/node@%d/4", quarter))
			report(b, fileMB(b, c.Nodes[0].Path("state.db")), fmt.Sprintf("state-MB@%d/4", quarter))
		}
	}
	report(b, float64(parts*part)/total.Seconds(), "tasks/s")
	report(b, float64(part)/took[0].Seconds(), "first-tasks/s")
	report(b, float64(part)/took[parts-1].Seconds(), "last-tasks/s")
	report(b, ms(own.cpu())/float64(parts*part), "cpu-ms/task")

	harness.Until(b, "every child to end", func() error {
		summary, _, err := apis[0].Jobs().Summary("work", nil)
		if err != nil {
			return err
		}
		return harness.Equal(summary.Children.Pending+summary.Children.Running, 0)
	})
	ran := slices.Sorted(slices.Values(c.Lines("ran")))
	if runs, distinct := len(ran), len(slices.Compact(ran)); runs != parts*part || distinct != runs {
		b.Fatalf("%d dispatches made %d runs, of which %d were distinct", parts*part, runs, distinct)
	}
}

func fileMB(b *testing.B, path string) float64 {
	b.Helper()
	info, err := os.Stat(path)
	harness.Must(b, err)
	return float64(info.Size()) / (1 << 20)
}
