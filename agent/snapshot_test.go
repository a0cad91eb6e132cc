package agent_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"caravan/agent"
	"caravan/agent/agenttest"
	"caravan/agent/config"
	"caravan/agent/snapshot"
	"caravan/agent/steward"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

func save(t *testing.T, a *agent.Agent) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := a.SaveSnapshot(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func restore(t *testing.T, a *agent.Agent, file []byte, options snapshot.Options) []snapshot.Item {
	t.Helper()
	saved := must[*snapshot.Snapshot](t)(snapshot.Read(bytes.NewReader(file), a.Keyring()))
	return must[[]snapshot.Item](t)(a.Restore(t.Context(), saved, options))
}

func expectOutcome(t *testing.T, items []snapshot.Item, name string, want snapshot.Outcome) {
	t.Helper()
	if !slices.ContainsFunc(items, func(i snapshot.Item) bool { return string(i.Kind)+" "+i.Name == name && i.Outcome == want }) {
		t.Errorf("%s is not %s: %+v", name, want, items)
	}
}

// freshCluster starts a node that shares nothing with another but its key.
func freshCluster(t *testing.T, like *agent.Agent) *agent.Agent {
	return agenttest.Start(t, 1, func(c *config.Config) { c.Cluster.KeyFile = like.Config().Cluster.KeyFile })[0]
}

func edit(t *testing.T, a *agent.Agent, change func(*store.Tx)) {
	t.Helper()
	if err := a.Write(t.Context(), func(tx *store.Tx) error { change(tx); return nil }); err != nil {
		t.Fatal(err)
	}
}

func request(t *testing.T, a *agent.Agent, r steward.Request) steward.Receipt {
	t.Helper()
	return must[steward.Receipt](t)(a.Jobs().Do(t.Context(), r))
}

func awaitDead(t *testing.T, a *agent.Agent, job model.JobKey) {
	t.Helper()
	await(t, a, "the end of "+job.ID, func(v *store.View) bool {
		return scheduler.Status(v.Job(job), v.Allocs(job), v.Ledger(job), v.Node, a.Now()) == scheduler.JobDead
	})
}

func withCount(job *model.Job, count int) *model.Job {
	job.Groups[0].Count = count
	return job
}

func TestARestoreNamesWhatDiffersAndOverwritesOnlyIfAsked(t *testing.T) {
	t.Parallel()
	a := agenttest.Start(t, 1)[0]
	stopped, scaled, changed := compile(t, "stopped", "", "exec sleep 777"), compile(t, "scaled", "", "exec sleep 777"), compile(t, "changed", "", "exec sleep 777")
	retyped := compile(t, "retyped", "", "exec sleep 777")
	for _, job := range []*model.Job{stopped, scaled, changed, retyped} {
		submit(t, a, job)
	}
	key := model.VariableKey{Namespace: "default", Path: "db"}
	describe := func(word string) {
		edit(t, a, func(tx *store.Tx) {
			tx.PutAsked(&model.Variable{Key: key, Items: map[string]string{"word": word}})
			tx.PutAsked(&model.Namespace{Name: "team", Description: word})
		})
	}
	describe("right")
	request(t, a, steward.Request{Job: scaled.Key, Scale: &steward.Scale{Group: "t", Count: new(2)}})
	file := save(t, a)

	describe("wrong")
	request(t, a, steward.Request{Job: stopped.Key, Stop: new(steward.Stop)})
	request(t, a, steward.Request{Job: scaled.Key, Scale: &steward.Scale{Group: "t", Count: new(0)}})
	request(t, a, steward.Request{Job: retyped.Key, Stop: &steward.Stop{Purge: true}})
	for _, job := range []*model.Job{
		compile(t, "changed", "", "exec sleep 778"), compile(t, "retyped", `type = "batch"`, "exec sleep 777"), compile(t, "later", "", "exec sleep 777"),
	} {
		submit(t, a, job)
	}
	for _, step := range []struct {
		options       snapshot.Options
		want, retyped snapshot.Outcome
	}{
		{snapshot.Options{}, snapshot.Kept, snapshot.Kept},
		{snapshot.Options{Overwrite: true, DryRun: true}, snapshot.Overwritten, snapshot.Failed},
		{snapshot.Options{Overwrite: true}, snapshot.Overwritten, snapshot.Failed},
		{snapshot.Options{}, snapshot.Same, snapshot.Kept},
	} {
		items := restore(t, a, file, step.options)
		for _, name := range []string{"job stopped", "job scaled", "job changed", "variable db", "namespace team"} {
			expectOutcome(t, items, name, step.want)
		}
		expectOutcome(t, items, "job retyped", step.retyped)
	}
	a.Store().Read(func(v *store.View) {
		if len(v.Jobs()) != 5 || v.Job(scaled.Key).Groups[0].Count != 2 || v.Variable(key).Items["word"] != "right" {
			t.Errorf("the cluster has %d jobs, and the variable %v", len(v.Jobs()), v.Variable(key))
		}
	})
}

func TestNoRestoreRevivesARevokedToken(t *testing.T) {
	t.Parallel()
	a := agenttest.Start(t, 1)[0]
	fresh, later := freshCluster(t, a), freshCluster(t, a)
	tokens := map[string]*model.Token{}
	for _, name := range []string{"revoked", "deleted", "valid"} {
		tokens[name] = &model.Token{ID: model.NewID[model.TokenID](), Name: name, Hash: sha256.Sum256([]byte(name)), Created: time.Now()}
		edit(t, a, func(tx *store.Tx) { tx.PutAsked(tokens[name]) })
	}
	before := save(t, a)
	// The first release saves this, and revokes by deleting.
	firstFormat := append([]byte("caravan snapshot 1\n"), a.Keyring().Seal(a.Store().Codec().Encode(
		map[string][]*model.Token{"Tokens": store.Get(a.Store(), (*store.View).Tokens)}))...)
	edit(t, a, func(tx *store.Tx) {
		tx.RevokeToken(tokens["revoked"])
		tx.Delete(tokens["deleted"])
	})
	for _, file := range [][]byte{before, firstFormat} {
		items := restore(t, a, file, snapshot.Options{Overwrite: true})
		expectOutcome(t, items, "token revoked", snapshot.Skipped)
		expectOutcome(t, items, "token deleted", snapshot.Skipped)
	}

	expectOutcome(t, restore(t, fresh, before, snapshot.Options{}), "token valid", snapshot.Added)
	edit(t, fresh, func(tx *store.Tx) { tx.RevokeToken(tokens["valid"]) })
	expectOutcome(t, restore(t, fresh, before, snapshot.Options{}), "token valid", snapshot.Skipped)

	// A later snapshot brings the revocation along, in whichever order the two are restored.
	for _, file := range [][]byte{before, save(t, a), before} {
		restore(t, later, file, snapshot.Options{})
	}
	for _, cluster := range []*agent.Agent{a, later} {
		if store.Get(cluster.Store(), func(v *store.View) bool { return v.Token(tokens["revoked"].Hash) != nil }) {
			t.Error("the revoked token works")
		}
	}
}

func TestAFreshClusterGoesOnWhereTheSnapshotWas(t *testing.T) {
	t.Parallel()
	a, dir := agenttest.Start(t, 1)[0], t.TempDir()
	// Once the file "restored" is there, work leaves a line and ends. Until then, all but index 1 ends at once.
	script := fmt.Sprintf(`cd %s; if [ -e restored ]; then echo $NOMAD_JOB_ID$NOMAD_ALLOC_INDEX >> ran; else [ $NOMAD_ALLOC_INDEX != %%d ] || exec sleep 777; fi`, dir)
	partly, done := withCount(compile(t, "partly", `type = "batch"`, fmt.Sprintf(script, 1)), 3), compile(t, "done", `type = "batch"`, fmt.Sprintf(script, 1))
	everywhere := compile(t, "everywhere", `type = "sysbatch"`, fmt.Sprintf(script, 1))
	parent, idle := compile(t, "parent", "type = \"batch\"\nparameterized {}", fmt.Sprintf(script, 0)), withCount(compile(t, "idle", "", "true"), 0)
	for _, job := range []*model.Job{partly, done, everywhere, parent, idle} {
		submit(t, a, job)
	}
	child := request(t, a, steward.Request{Job: parent.Key, Dispatch: &steward.Dispatch{Payload: []byte("input")}}).Job
	awaitStatus(t, a, child, model.AllocRunning)
	awaitDead(t, a, done.Key)
	awaitDead(t, a, everywhere.Key)
	await(t, a, "two finished indexes", func(v *store.View) bool {
		return len(slices.DeleteFunc(v.Allocs(partly.Key), func(a *model.Alloc) bool { return !a.Ended() })) == 2
	})
	original := save(t, a)
	if err := os.WriteFile(filepath.Join(dir, "restored"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	expectRan := func(cluster *agent.Agent, want ...string) {
		t.Helper()
		for _, job := range []model.JobKey{partly.Key, done.Key, everywhere.Key} {
			awaitDead(t, cluster, job)
		}
		ran := strings.Fields(string(must[[]byte](t)(os.ReadFile(filepath.Join(dir, "ran")))))
		if !slices.Equal(slices.Sorted(slices.Values(ran)), slices.Sorted(slices.Values(want))) {
			t.Fatalf("%v ran, want %v", ran, want)
		}
	}

	fresh := freshCluster(t, a)
	restore(t, fresh, original, snapshot.Options{})
	awaitDead(t, fresh, child)
	expectRan(fresh, child.ID+"0", "partly1")
	fresh.Store().Read(func(v *store.View) {
		if v.Job(idle.Key).Stopped || v.Job(done.Key).Stopped || string(v.Job(child).Dispatch.Payload) != "input" {
			t.Error("a job has come back stopped, or the dispatch without its payload")
		}
	})

	// Finished work stays so through a second snapshot, an overwrite and a higher count, but not if it is started again.
	second := freshCluster(t, a)
	file := save(t, fresh)
	restore(t, second, file, snapshot.Options{})
	request(t, second, steward.Request{Job: partly.Key, Stop: new(steward.Stop)})
	expectOutcome(t, restore(t, second, file, snapshot.Options{Overwrite: true}), "job partly", snapshot.Overwritten)
	submit(t, second, withCount(compile(t, "partly", `type = "batch"`, fmt.Sprintf(script, 1)), 4))
	request(t, second, steward.Request{Job: done.Key, Stop: new(steward.Stop)})
	submit(t, second, done)
	expectRan(second, child.ID+"0", "partly1", "partly3", "done0")

	// On its own cluster, a dispatch that is gone has ended.
	request(t, a, steward.Request{Job: child, Stop: &steward.Stop{Purge: true}})
	expectOutcome(t, restore(t, a, original, snapshot.Options{}), "job "+child.ID, snapshot.Skipped)
}
