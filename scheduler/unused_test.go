package scheduler_test

import (
	"fmt"
	"testing"

	"caravan/model"
	"caravan/scheduler"
)

func TestWorkThatFitsNowhereCostsTheSameAtAnyCount(t *testing.T) {
	for _, kind := range []string{"service", "batch"} {
		allocations := func(count int) float64 {
			in := largeInput(fmt.Sprint("count=", count), "type="+kind)
			in.Job.Datacenters = []string{"nowhere"}
			if waiting := scheduler.Reconcile(in).Waiting; len(waiting) != 1 || waiting[0].Count != count {
				t.Fatalf("of %d, these wait: %+v", count, waiting)
			}
			return testing.AllocsPerRun(3, func() { scheduler.Reconcile(in) })
		}
		if few, many := allocations(100), allocations(model.MaxCount); many > 2*few {
			t.Errorf("a %s job allocates %v times at a count of 100, and %v at %d", kind, few, many, model.MaxCount)
		}
	}
}

func TestScalingKeepsToTheLimitOfAJobsTotal(t *testing.T) {
	job := &model.Job{Groups: []*model.Group{{Name: "a", Count: model.MaxCount}, {Name: "b", Count: model.MaxCount}, {Name: "c"}}}
	_, err := scheduler.Scale(job, "c", 1, false)
	expectFault(t, err, "add up to 100001")
}
