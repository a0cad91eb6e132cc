package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

// scaleDown is one way to go from two replicas to one.
type scaleDown struct {
	harness.Job

	worse    int // the index of the replica that must go
	resubmit bool
}

// scaleDowns returns a job for each index of the worse replica, and each way to change a count.
func scaleDowns(group func(worse int) string) (all []scaleDown) {
	for worse := range 2 {
		for _, resubmit := range []bool{false, true} {
			job := harness.Job{ID: fmt.Sprintf("index%d-resubmit-%t", worse, resubmit), Count: 2, Group: group(worse)}
			all = append(all, scaleDown{job, worse, resubmit})
		}
	}
	return all
}

// expectSurvivor scales the job down, and checks that the better replica's process is the one that is left.
func (s scaleDown) expectSurvivor(t *testing.T, c *harness.Cluster, better *nomad.AllocationListStub) {
	t.Helper()
	n := c.Nodes[0]
	s.Count = 1
	if s.resubmit {
		n.RunJob(s.String())
	} else {
		n.Run("job", "scale", s.ID, "1")
	}
	expect(t, s.ID+": the survivor", awaitIdle(t, c, s.ID, 1)[0].Getenv("NOMAD_ALLOC_ID"), better.ID)
	expect(t, s.ID+": the running alloc", n.AwaitAllocs(s.ID, "running", 1).IDs(), better.ID)
}

func atIndex(all harness.Allocs, index int) *nomad.AllocationListStub {
	for _, a := range all {
		if strings.HasSuffix(a.Name, fmt.Sprintf("[%d]", index)) {
			return a
		}
	}
	return nil
}

func TestScaleDownKeepsTheReplicaThatPassesItsCheck(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	n := c.Nodes[0]
	jobs := scaleDowns(func(worse int) string {
		return fmt.Sprintf(`service {
			name = "web"
			check {
				type     = "script"
				task     = "t"
				command  = "/bin/sh"
				args     = ["-c", "[ ! -e $OUT/sick ] || [ $NOMAD_ALLOC_INDEX != %d ] || exit 2"]
				interval = "1s"
				timeout  = "10s"
			}
		}`, worse)
	})
	for _, job := range jobs {
		n.RunJob(job.String())
	}
	touch(c, "sick")
	for _, job := range jobs {
		running := n.AwaitAllocs(job.ID, "running", 2)
		for _, each := range c.Nodes {
			harness.Until(t, "a failing check", func() error {
				checks, err := each.API().Allocations().Checks(atIndex(running, job.worse).ID, nil)
				if err != nil {
					return err
				}
				return harness.Contains(fmt.Sprint(checks), "failure")
			})
		}
		job.expectSurvivor(t, c, atIndex(running, 1-job.worse))
	}
}

func TestScaleDownKeepsTheHealthyReplicaOverOneThatIsStartingAfterALostNode(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	n, lost := c.Nodes[0], c.Nodes[1]
	warmUp := harness.Task("warm-up", "[ ! -e $OUT/slow ] || "+harness.Idle, `lifecycle { hook = "prestart" }`)
	// The lowest index is placed first, so the affinity decides which index is on the node that will be lost.
	jobs := scaleDowns(func(worse int) string { return warmUp + "\n" + harness.Affinity(lost, 50-100*worse) })
	for _, job := range jobs {
		n.RunJob(job.String())
		expect(t, "the node of the worse replica", atIndex(n.AwaitAllocs(job.ID, "running", 2), job.worse).NodeName, lost.Name)
	}
	touch(c, "slow")
	lost.Crash()
	for _, job := range jobs {
		n.AwaitAllocs(job.ID, "lost", 1)
		awaitIdle(t, c, job.ID, 2)
		job.expectSurvivor(t, c, atIndex(allocs(t, n, job.ID), 1-job.worse))
	}
}

func TestAScaledCountSurvivesADeploy(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	operator, pipeline := c.Nodes[0], c.Nodes[1]
	for _, enabled := range []bool{true, false} {
		job := harness.Job{
			ID: fmt.Sprint("enabled-", enabled), Count: 1,
			Group: fmt.Sprintf("scaling {\nenabled = %t\nmin = 1\nmax = 5\n}", enabled),
		}
		pipeline.RunJob(job.String())
		operator.Run("job", "scale", job.ID, "2")

		job.Script = "export IMAGE=new; " + harness.Idle
		expectText(t, pipeline.TryJob("plan", job.String()).Stdout, "count of 2")
		expectText(t, pipeline.RunJob(job.String()), "count of 2")
		for _, task := range awaitIdle(t, c, job.ID, 2) {
			expect(t, "the image", task.Getenv("IMAGE"), "new")
		}
	}
}

func TestCountsArePreservedForChosenGroups(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	other := "group \"other\" {\nupdate { min_healthy_time = \"100ms\" }\n" + harness.Task("t", harness.Idle, "") + "\n}"
	job := harness.Job{ID: "web", Count: 1, Job: other}
	n.RunJob(job.String())
	n.Run("job", "scale", "web", "g", "2")
	n.Run("job", "scale", "web", "other", "3")

	job.Script = "export IMAGE=new; " + harness.Idle
	n.RunJob(job.String(), "-preserve-counts=g")
	counts := map[string]int{}
	for _, task := range awaitIdle(t, c, "web", 3) {
		counts[task.Getenv("NOMAD_GROUP_NAME")]++
	}
	expect(t, "the counts", fmt.Sprint(counts), "map[g:2 other:1]")
}
