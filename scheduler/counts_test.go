package scheduler_test

import (
	"errors"
	"strings"
	"testing"

	"caravan/model"
	"caravan/scheduler"
)

// expectFault checks that an error is the requester's fault, and has some words in it.
func expectFault(t *testing.T, err error, words string) {
	t.Helper()
	if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind == model.Internal || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal that says %q", err, words)
	}
}

// countedJob understands "file" for the count that the file gives, and "max" for a scaling block.
func countedJob(words string) *model.Job {
	o := parseOptions(words)
	job := o.with(options{"count": o.text("count", o.text("file", "1"))}).job()
	for _, group := range job.Groups {
		if o.has("file") {
			group.SubmittedCount = new(o.number("file", 0))
		}
		if o.has("max") {
			group.Scaling = &model.Scaling{Min: 1, Max: o.number("max", 0)}
		}
	}
	return job
}

func TestResolveCounts(t *testing.T) {
	var usual scheduler.CountRule
	for _, c := range []struct {
		live, next string
		rule       scheduler.CountRule
		want       int
		words      string
	}{
		{"file=1 count=2 max=5", "file=1 max=5", usual, 2, "has not changed"},
		{"count=3 max=5", "max=5", usual, 3, "gives no count"},
		{"file=1 count=3 max=5", "file=2 max=5", usual, 2, "edited"},
		{"count=3 max=5", "file=1 max=5", usual, 1, "edited"},
		{"file=1 count=5 max=5", "file=1 max=4", usual, 4, "range of 1 to 4"},
		{"file=1 count=3", "file=1", usual, 1, "no scaling block"},
		{"groups=h count=3", "file=1 max=5", scheduler.CountRule{PreserveAll: true}, 1, "new"},
		{"file=1 count=3", "file=4", scheduler.CountRule{PreserveAll: true}, 3, "-preserve-counts"},
		{"groups=g,h count=3", "groups=g,h file=4", scheduler.CountRule{Preserve: []string{"g"}}, 3, "-preserve-counts"},
		{"groups=g,h count=3", "groups=g,h file=4", scheduler.CountRule{Preserve: []string{"h"}}, 4, "file's count"},
		{"file=1 count=3 max=5", "file=1 max=5", scheduler.CountRule{Reset: true}, 1, "-reset-counts"},
	} {
		next := countedJob(c.next)
		job, choices, err := scheduler.ResolveCounts(countedJob(c.live), next, c.rule)
		if err != nil || job.Group("g").Count != c.want || choices[0].Count != c.want || !strings.Contains(choices[0].Reason, c.words) {
			t.Errorf("%s, then %s: got %+v, %v; want %d and %q", c.live, c.next, choices, err, c.want, c.words)
		}
		if next.Group("g").Count != countedJob(c.next).Group("g").Count {
			t.Errorf("%s, then %s: the submitted job was changed", c.live, c.next)
		}
	}

	_, _, err := scheduler.ResolveCounts(nil, countedJob(""), scheduler.CountRule{Preserve: []string{"typo"}})
	expectFault(t, err, "typo")
	_, _, err = scheduler.ResolveCounts(nil, countedJob(""), scheduler.CountRule{PreserveAll: true, Reset: true})
	expectFault(t, err, "contradict")
}

func TestScale(t *testing.T) {
	job := countedJob("file=2 max=5")
	for count, words := range map[int]string{0: "min of 1", 6: "max of 5", -1: "between", model.MaxCount + 1: "between"} {
		_, err := scheduler.Scale(job, "g", count, false)
		expectFault(t, err, words)
	}
	_, err := scheduler.Scale(job, "typo", 1, false)
	expectFault(t, err, "typo")
	_, err = scheduler.Scale(countedJob("type=system"), "g", 2, false)
	expectFault(t, err, "0 or 1")

	scaled := must(scheduler.Scale(job, "g", 6, true)).Group("g")
	if scaled.Count != 6 || *scaled.SubmittedCount != 2 || job.Group("g").Count != 2 {
		t.Errorf("scaled to %+v from %+v", scaled, job.Group("g"))
	}
}

func TestAJobKeepsItsKind(t *testing.T) {
	service, batch, periodic, parameterized := countedJob(""), countedJob("type=batch"), countedJob("type=batch"), countedJob("type=batch")
	periodic.Periodic, parameterized.Parameterized = &model.Periodic{}, &model.Parameterized{}
	kinds := []*model.Job{service, batch, periodic, parameterized}
	for _, current := range kinds {
		for _, next := range kinds {
			if err := scheduler.CheckUpdate(current, next); current != next {
				expectFault(t, err, "purge")
			} else if err != nil {
				t.Error(err)
			}
		}
	}
}

func TestRevertGoesToTheLatestStableVersion(t *testing.T) {
	for _, latest := range []uint64{10, 256} {
		in := scheduler.Input{Job: &model.Job{Revision: "bad", Version: latest + 1, Digest: model.Digest{1}}}
		in.Versions = []*model.Job{
			{Revision: "older", Version: latest - 1, Stable: true},
			{Revision: "latest", Version: latest, Stable: true},
			{Revision: "purged", Version: latest + 5, Stable: true, Registered: 7},
		}
		in.Deployments = []*model.Deployment{{ID: "d", Status: model.DeploymentRunning, Groups: []model.GroupRollout{{AutoRevert: true}}}}
		if got := must(scheduler.Fail(in, "d")).RevertTo; got != "latest" {
			t.Errorf("after version %d, reverts to %q", latest, got)
		}
	}
}

func TestBadOrdersToADeploymentAreRefused(t *testing.T) {
	in := scheduler.Input{Deployments: []*model.Deployment{{ID: "d", Status: model.DeploymentRunning, Groups: []model.GroupRollout{{Group: "g"}}}}}
	_, err := scheduler.Pause(in, "other", true)
	expectFault(t, err, "not found")
	_, err = scheduler.Promote(in, "d", []string{"typo"})
	expectFault(t, err, "typo")
	_, err = scheduler.Promote(in, "d", nil)
	expectFault(t, err, "no canaries")
	_, err = scheduler.SetHealth(in, "d", []model.AllocID{"a"}, nil)
	expectFault(t, err, "not part of")
	_, err = scheduler.SetHealth(in, "d", []model.AllocID{"a"}, []model.AllocID{"a"})
	expectFault(t, err, "both")
}
