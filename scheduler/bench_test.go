package scheduler_test

import (
	"fmt"
	"testing"

	"caravan/model"
	"caravan/scheduler"
)

// largeInput returns a job on 200 roomy nodes in four datacenters.
func largeInput(words ...string) scheduler.Input {
	in := scheduler.Input{Now: epoch(), Job: parseOptions(words...).job()}
	in.Job.Revision = "r1"
	group := in.Job.Groups[0]
	group.Constraints = append(group.Constraints,
		model.Constraint{Left: "${meta.rack}", Operator: model.Regexp, Right: `^r\d+$`},
		model.Constraint{Left: "${node.class}", Operator: model.NotEqual, Right: "edge"})
	for i := range 200 {
		o := parseOptions(fmt.Sprintf("dc=dc%d rack=r%d cpu=1000000 mem=1000000 disk=1000000", i%4, i%20))
		in.Nodes = append(in.Nodes, o.node(fmt.Sprint("n", i*77%200)))
	}
	return in
}

func BenchmarkPlace(b *testing.B) {
	for _, count := range []int{1, 1_000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			in := largeInput(fmt.Sprint("count=", count), "update=1 ports=1 spread=node.datacenter")
			b.ReportAllocs()
			for b.Loop() {
				if placed := len(scheduler.Reconcile(in).Placements); placed != count {
					b.Fatalf("placed %d", placed)
				}
			}
		})
	}
}

// settledInput returns a job whose allocs are all running.
func settledInput(count int) scheduler.Input {
	in := largeInput(fmt.Sprint("count=", count))
	report := &model.Report{Tasks: []model.TaskState{{Started: epoch()}}, Health: model.Health{Verdict: model.Healthy}}
	for _, p := range scheduler.Reconcile(in).Placements {
		in.Allocs = append(in.Allocs, &model.Alloc{Placement: p, Spec: in.Job, Report: report})
	}
	return shuffled(in)
}

func BenchmarkSettled(b *testing.B) {
	for _, count := range []int{1, 5_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			in := settledInput(count)
			b.ReportAllocs()
			for b.Loop() {
				if plan := scheduler.Reconcile(in); !plan.Empty() {
					b.Fatal("the job is not settled")
				}
			}
		})
	}
}

func BenchmarkRolloutStep(b *testing.B) {
	in := settledInput(5_000)
	in.Job = largeInput("count=5000 image=v2 update=1").Job
	in.Job.Revision = "r2"
	b.ReportAllocs()
	for b.Loop() {
		if written := len(scheduler.Reconcile(in).Placements); written != 2 {
			b.Fatalf("wrote %d placements", written)
		}
	}
}

func BenchmarkAdmit(b *testing.B) {
	offer := offerOf("ports=2", "")
	b.ReportAllocs()
	for b.Loop() {
		if _, refusal := scheduler.Admit(offer); refusal != nil {
			b.Fatal(refusal)
		}
	}
}

func BenchmarkFitsNowhere(b *testing.B) {
	in := largeInput(fmt.Sprint("count=", model.MaxCount))
	in.Job.Datacenters = []string{"nowhere"}
	b.ReportAllocs()
	for b.Loop() {
		if placed := len(scheduler.Reconcile(in).Placements); placed != 0 {
			b.Fatalf("placed %d", placed)
		}
	}
}
