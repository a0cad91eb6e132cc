package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"caravan/agent"
	"caravan/agent/agenttest"
	"caravan/agent/config"
	"caravan/agent/steward"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

func TestMain(m *testing.M) { agenttest.Main(m) }

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// compile returns a job of one task that runs a script. The settings go into the job's block.
func compile(t *testing.T, id, settings, script string) *model.Job {
	t.Helper()
	file := must[*jobspec.File](t)(jobspec.Parse(id+".nomad.hcl", fmt.Appendf(nil, `job %q {
  %s
  task "t" {
    driver = "raw_exec"
    config {
      command = "/bin/sh"
      args    = ["-c", %q]
    }
  }
}`, id, settings, script), jobspec.Options{}))
	job, _, err := file.Compile(agent.DriverChecks())
	return must[*model.Job](t)(job, err)
}

func submit(t *testing.T, a *agent.Agent, job *model.Job) {
	t.Helper()
	must[steward.Receipt](t)(a.Jobs().Do(t.Context(), steward.Request{Job: job.Key, Submit: &steward.Submit{Job: job}}))
}

func await(t *testing.T, a *agent.Agent, what string, holds func(*store.View) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := a.Store().Until(ctx, holds, store.Topic{}); err != nil {
		t.Fatalf("%s does not see %s", a.Config().Name, what)
	}
}

func awaitStatus(t *testing.T, a *agent.Agent, job model.JobKey, status model.AllocStatus) {
	t.Helper()
	await(t, a, fmt.Sprint("a ", status, " alloc of ", job), func(v *store.View) bool {
		return slices.ContainsFunc(v.Allocs(job), func(a *model.Alloc) bool { return a.Report != nil && a.Report.Status() == status })
	})
}

// onEach does the same thing on every node at once, and counts the successes.
func onEach(agents []*agent.Agent, do func(i int, a *agent.Agent) bool) (successes int) {
	var all sync.WaitGroup
	var mu sync.Mutex
	for i, a := range agents {
		all.Go(func() {
			if do(i, a) {
				mu.Lock()
				defer mu.Unlock()
				successes++
			}
		})
	}
	all.Wait()
	return successes
}

func TestConditionalWritesThroughDifferentNodesHaveOneWinner(t *testing.T) {
	t.Parallel()
	agents := agenttest.Start(t, 3)
	key := model.VariableKey{Namespace: "default", Path: "lock"}
	var variableIndex, jobIndex model.Index
	for round := range 10 {
		check := variableIndex
		if won := onEach(agents, func(i int, a *agent.Agent) bool {
			items := map[string]string{"by": fmt.Sprint(round, i)}
			result, err := a.ChangeVariable(t.Context(), agent.VariableChange{Key: key, Items: items, CheckIndex: &check})
			if err != nil || result.Conflict {
				return false
			}
			variableIndex = result.Variable.ModifyIndex
			return true
		}); won != 1 {
			t.Fatalf("round %d: %d check-and-sets of a variable won", round, won)
		}

		check = jobIndex
		jobs := make([]*model.Job, len(agents))
		for i := range jobs {
			jobs[i] = compile(t, "report", "type = \"batch\"\nparameterized {}", fmt.Sprint("echo ", round, i))
		}
		if won := onEach(agents, func(i int, a *agent.Agent) bool {
			receipt, err := a.Jobs().Do(t.Context(), steward.Request{Job: jobs[i].Key, Submit: &steward.Submit{Job: jobs[i], CheckIndex: &check}})
			if err == nil {
				jobIndex = receipt.JobIndex
			}
			return err == nil
		}); won != 1 {
			t.Fatalf("round %d: %d submits with one check-index won", round, won)
		}
	}
}

func TestARequestThatIsSentAgainIsCarriedOutOnce(t *testing.T) {
	t.Parallel()
	agents := agenttest.Start(t, 2)
	parent := compile(t, "report", "type = \"batch\"\nparameterized {}", "true")
	submit(t, agents[0], parent)
	request := steward.Request{Job: parent.Key, Eval: model.NewID[model.EvalID](), Dispatch: &steward.Dispatch{}}
	first := must[steward.Receipt](t)(agents[0].Jobs().Do(t.Context(), request))
	again := must[steward.Receipt](t)(agents[1].Jobs().Do(t.Context(), request))
	if children := store.Get(agents[1].Store(), func(v *store.View) int { return v.ChildCount(parent.Key) }); again.Job != first.Job || children != 1 {
		t.Errorf("%s and then %s; %d children", first.Job, again.Job, children)
	}
}

func TestWaitingWorkIsServedByPriorityWhoeverItsSteward(t *testing.T) {
	t.Parallel()
	agents := agenttest.Start(t, 3, func(c *config.Config) {
		c.Client.MemoryTotalMB = 1
		if c.Name == "n1" {
			c.Client.MemoryTotalMB = 400
		}
	})
	holder := compile(t, "holder", "", "exec sleep 777")
	submit(t, agents[0], holder)
	awaitStatus(t, agents[0], holder.Key, model.AllocRunning)
	for i := range 8 {
		submit(t, agents[i%3], compile(t, "routine"+strconv.Itoa(i), "priority = 20", "exec sleep 777"))
	}
	urgent := compile(t, "urgent", "priority = 90", "exec sleep 777")
	submit(t, agents[0], urgent)
	for _, a := range agents {
		await(t, a, "the urgent job waiting", func(v *store.View) bool { return len(v.Ledger(urgent.Key).Waiting) > 0 })
	}
	must[steward.Receipt](t)(agents[0].Jobs().Do(t.Context(), steward.Request{Job: holder.Key, Stop: &steward.Stop{}}))
	awaitStatus(t, agents[0], urgent.Key, model.AllocRunning)
}

func TestCollectingRecordsLeavesOnlyWhatIsLive(t *testing.T) {
	t.Parallel()
	agents := agenttest.Start(t, 2)
	service, batch := compile(t, "web", "", "exec sleep 777"), compile(t, "once", `type = "batch"`, "true")
	submit(t, agents[0], service)
	submit(t, agents[0], batch)
	for _, a := range agents {
		awaitStatus(t, a, service.Key, model.AllocRunning)
		awaitStatus(t, a, batch.Key, model.AllocComplete)
	}
	if err := agents[1].Jobs().Collect(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, a := range agents {
		await(t, a, "one job and one alloc", func(v *store.View) bool {
			return len(v.Jobs()) == 1 && len(v.Remains()) == 0 && len(v.AllAllocs()) == 1 && v.Job(service.Key) != nil
		})
	}
}

func TestARunningNodeCannotBeForgotten(t *testing.T) {
	t.Parallel()
	agents := agenttest.Start(t, 2)
	err := agents[0].Forget(t.Context(), agents[1].ID())
	if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Kind != model.Conflict || len(agents[0].Cluster().Standing().Roster) != 2 {
		t.Errorf("got %v", err)
	}
}
