package api

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"caravan/agent"
	"caravan/agent/agenttest"
	"caravan/api/wire"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

// fill stores batch jobs named j0, j1 and so on, whose allocs have all finished on this node. The lines are added to
// each job, and may give it another ID to be numbered.
func fill(b testing.TB, n *testNode, jobs, allocsEach int, lines string) {
	b.Helper()
	file := shellFile("j", "true", parts{job: "type = \"batch\"\n" + lines, group: fmt.Sprint("count = ", allocsEach)})
	compiled, _, err := jobspec.Compile(registration(b, file).Job, agent.DriverChecks())
	must(b, err)
	now := time.Now()
	task := model.TaskState{Name: "t", Phase: model.TaskDead, Started: now, Finished: now, Events: []model.TaskEvent{
		{Type: "Received", Time: now, Message: "Task received by the node"},
		{Type: "Task Setup", Time: now, Message: "Building the task's folder"},
		{Type: "Started", Time: now, Message: "Task started"},
		{Type: "Terminated", Time: now, Message: "Exit Code: 0", Exit: &model.Exit{}},
	}}
	n.store.Write(func(tx *store.Tx) {
		for j := range jobs {
			job := *compiled
			job.Key.ID, job.Revision, job.SubmitTime = fmt.Sprint(compiled.Key.ID, j), model.NewID[model.RevisionID](), now
			tx.PutJob(&job, true)
			for index := range allocsEach {
				id := model.NewID[model.AllocID]()
				tx.Put(&model.Placement{ID: id, Job: job.Key, Revision: job.Revision, Group: "g", Index: index, Node: n.agent.ID(), Created: now})
				tx.Put(&model.Report{
					Alloc: id, Job: job.Key, Node: n.agent.ID(), Tasks: []model.TaskState{task}, Cause: model.CauseFinished, Ended: now, Updated: now,
				})
			}
		}
	})
}

// benchmarkReads times each path over a fresh connection to the socket.
func benchmarkReads(b *testing.B, n *testNode, paths ...string) {
	for _, path := range paths {
		b.Run(path, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				response, err := n.http.Get(n.base + path)
				must(b, err)
				size, err := io.Copy(io.Discard, response.Body)
				must(b, err)
				must(b, response.Body.Close())
				equal(b, "status", response.StatusCode, http.StatusOK)
				b.SetBytes(size)
			}
		})
	}
}

func Benchmark200Allocs(b *testing.B) {
	n := start(b, 1)[0]
	fill(b, n, 1, 200, "")
	benchmarkReads(b, n, "/v1/allocations", "/v1/job/j0/summary")
}

func Benchmark10000Allocs(b *testing.B) {
	n := start(b, 1)[0]
	fill(b, n, 1000, 10, "")
	benchmarkReads(b, n, wire.StatusPath, "/v1/jobs", "/v1/jobs?filter=Priority==1", "/v1/allocations",
		"/v1/allocations?filter=Job.Priority==1", "/v1/node/"+string(n.agent.ID())+"/allocations", "/v1/metrics?format=prometheus")
}

func BenchmarkNew(b *testing.B) {
	a := agenttest.Start(b, 1)[0]
	for b.Loop() {
		s := New(a, slog.New(slog.DiscardHandler))
		must(b, s.Listen())
		for _, opened := range []io.Closer{s.socket, s.tcp, s.dns} {
			must(b, opened.Close())
		}
	}
}

// BenchmarkPages reads every page of a list.
func BenchmarkPages(b *testing.B) {
	for _, count := range []int{500, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			n := start(b, 1)[0]
			n.store.Write(func(tx *store.Tx) {
				for i := range count {
					tx.Put(&model.Variable{Key: model.VariableKey{Namespace: model.DefaultNamespace, Path: fmt.Sprint("app/", i)}})
				}
			})
			for b.Loop() {
				for token, more := "", true; more; more = token != "" {
					token = n.send(http.MethodGet, "/v1/vars?per_page=50&next_token="+token, nil).header.Get("X-Nomad-NextToken")
				}
			}
		})
	}
}

// BenchmarkServices lists the services of one alloc that has many.
func BenchmarkServices(b *testing.B) {
	for _, count := range []int{200, 2000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			n := start(b, 1)[0]
			services := make([]model.ServiceInstance, count)
			for i := range services {
				services[i] = model.ServiceInstance{ID: fmt.Sprint(i), Name: fmt.Sprint("s", i)}
			}
			n.farAlloc(services)
			benchmarkReads(b, n, "/v1/services", "/v1/job/far/services")
		})
	}
}
