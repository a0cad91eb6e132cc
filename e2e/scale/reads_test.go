package scale

import (
	"fmt"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

// BenchmarkReads times the command line and the API on 3 nodes that hold 1,000 jobs and 10,000 allocs. One job in
// twenty is a service, and the rest have finished. With -v it lists every read.
func BenchmarkReads(b *testing.B) {
	c := roomyCluster(b, 3)
	n := c.Nodes[0]
	api := connect(b, n)
	populate(b, api, sized(1000))
	allocs, err := n.Allocs("job-0")
	harness.Must(b, err)
	names := strings.NewReplacer("JOB", "job-0", "ALLOC", allocs[0].ID, "NODE", n.ID(), "EVAL", allocs[0].EvalID)

	var slowestGet, slowestFirstGet, slowestCommand time.Duration
	for _, path := range paths() {
		get := func() { harness.Must(b, api.fetch(names.Replace(path))) }
		first, usual := timed(get), medianOf(3, get)
		b.Logf("%7.1f ms, at first %7.1f ms: GET %s", ms(usual), ms(first), path)
		slowestGet, slowestFirstGet = max(slowestGet, usual), max(slowestFirstGet, first)
	}
	for _, command := range commands() {
		usual := medianOf(3, func() { n.Run(strings.Fields(names.Replace(command))...) })
		b.Logf("%7.1f ms: agent %s", ms(usual), command)
		slowestCommand = max(slowestCommand, usual)
	}
	report(b, ms(slowestGet), "slowest-get-ms")
	report(b, ms(slowestFirstGet), "slowest-first-get-ms")
	report(b, ms(slowestCommand), "slowest-command-ms")
	report(b, ms(medianOf(9, func() { n.Run("status") })), "status-ms")
	report(b, footprintOf(b, c).memoryMB()/3, "MB/node")
}

func populate(b *testing.B, api client, jobs int) {
	b.Helper()
	const count, serviceEvery = 10, 20
	inParallel(b, jobs, func(i int) error {
		id := fmt.Sprint("job-", i)
		if i%serviceEvery != 0 {
			return api.register(newJob(id, nomad.JobTypeBatch, "true", count))
		}
		job := newJob(id, nomad.JobTypeService, harness.Idle, count)
		job.TaskGroups[0].Services = []*nomad.Service{{Name: id, Provider: "nomad"}}
		return api.register(job)
	})
	for i := range jobs {
		if id := fmt.Sprint("job-", i); i%serviceEvery != 0 {
			api.await(id, 0, count)
		} else {
			api.await(id, count, 0)
		}
	}
	harness.Must(b, harness.Poll(patience, func() error {
		var status wire.Status
		if _, err := api.Raw().Query(wire.StatusPath, &status, nil); err != nil {
			return err
		}
		for _, node := range append(status.Peers, status.Node) {
			if node.Pressure != wire.Calm || node.GCBacklog > 0 {
				return fmt.Errorf("%s is still collecting", node.Name)
			}
		}
		return nil
	}))
}

func paths() []string {
	return []string{
		"/v1/jobs", "/v1/job/JOB", "/v1/job/JOB/summary", "/v1/job/JOB/allocations", "/v1/job/JOB/versions",
		"/v1/job/JOB/scale", "/v1/scaling/policies",
		"/v1/allocations", "/v1/allocations?resources=true", "/v1/allocations?per_page=50",
		"/v1/allocations?filter=ClientStatus==running", "/v1/allocation/ALLOC",
		"/v1/evaluations", "/v1/evaluations/count", "/v1/evaluation/EVAL/allocations", "/v1/deployments",
		"/v1/nodes", "/v1/node/NODE", "/v1/node/NODE/allocations", "/v1/node/pool/default/jobs",
		"/v1/services", "/v1/service/JOB", "/v1/vars", "/v1/namespaces", "/v1/client/stats", "/v1/metrics",
		wire.StatusPath, wire.JobsPath, wire.AllocsPath, wire.Path(wire.WhyPath, "JOB"), wire.SnapshotPath,
	}
}

func commands() []string {
	return []string{
		"job status", "job status JOB", "job why JOB", "job inspect JOB", "job history JOB", "job allocs JOB",
		"job deployments JOB", "job logs JOB", "alloc status ALLOC", "alloc logs ALLOC", "alloc fs ALLOC",
		"node status", "node status NODE", "node status -verbose NODE", "deployment list", "eval list",
		"eval status EVAL", "service list", "service info JOB", "var list", "namespace list", "gc -dry-run",
	}
}
