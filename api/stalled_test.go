package api

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"caravan/model"
)

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only retires what sync.Pool holds
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledReadersDoNotPinTheirReplies(t *testing.T) {
	const readers = 10
	n := start(t, 1)[0]
	fill(t, n, 20, 100, fmt.Sprintf("meta { padding = %q }", strings.Repeat("x", 200<<10)))
	fill(t, n, 1, 1, fmt.Sprintf("id = \"large\"\nmeta { padding = %q }", strings.Repeat("x", 3<<20)))
	for _, path := range []string{
		"/v1/node/" + string(n.agent.ID()) + "/allocations", "/v1/allocations?resources=true", "/v1/allocations?pretty",
		"/v1/jobs?meta=true", "/v1/job/large0", "/v1/job/large0/versions", "/v1/event/stream?index=1&topic=Job:j1&topic=Allocation",
	} {
		t.Run(strings.ReplaceAll(path, string(n.agent.ID()), "ID"), func(t *testing.T) {
			c := socketClient(t, n.file(SocketName))
			// This also fills what all readers share.
			_, _, whole := c.open(http.MethodGet, path, nil)
			size, err := io.CopyN(io.Discard, whole, 2<<20)
			must(t, err)
			before := heapInUse()
			for range readers {
				_, _, body := c.open(http.MethodGet, path, nil)
				_, err := io.CopyN(io.Discard, body, 1)
				must(t, err)
			}
			each := (heapInUse() - before) / readers
			t.Logf("each reader holds %d KiB", each>>10)
			if each > size/2 {
				t.Errorf("that is over half of the %d KiB that the reply has at least", size>>10)
			}
		})
	}
}

func TestAListOfWholeAllocsHasTheirJobs(t *testing.T) {
	n := start(t, 1)[0]
	fill(t, n, 3, 40, "")
	allocs, _, err := n.nomad(n.adminSecret()).Nodes().Allocations(string(n.agent.ID()), nil)
	must(t, err)
	equal(t, "allocs", len(allocs), 120)
	for _, a := range allocs {
		equal(t, "the alloc's job", model.JobKey{Namespace: *a.Job.Namespace, ID: *a.Job.ID}, model.JobKey{Namespace: a.Namespace, ID: a.JobID})
	}
}
