package e2e_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"go.etcd.io/bbolt"

	"caravan/e2e/harness"
	"caravan/store"
)

func TestALostStateFileIsRebuiltFromPeersAndItsTasksAreAdopted(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string, data []byte) error{
		"changed": func(path string, data []byte) error {
			return os.WriteFile(path, bytes.ReplaceAll(data, []byte("web"), []byte("wet")), 0o600)
		},
		"overwritten": func(path string, data []byte) error {
			return os.WriteFile(path, bytes.Repeat([]byte{0xa5}, len(data)), 0o600)
		},
		"truncated": func(path string, _ []byte) error { return os.Truncate(path, int64(3*os.Getpagesize())) },
		"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Loopback(t, 3).Start()
			// The first node has no join address, so all that it knew of its peers was in that file.
			n := c.Nodes[0]
			n.Run("var", "put", "app", "colour=red")
			n.RunJob(harness.Job{ID: "web", Count: 3}.String())
			tasks, before, id := awaitIdle(t, c, "web", 3), allocs(t, n, "web"), n.ID()

			n.Stop()
			data, err := os.ReadFile(n.Path("state.db"))
			harness.Must(t, err)
			harness.Must(t, damage(n.Path("state.db"), data))
			n.Start()
			c.AwaitWhole()

			expect(t, "the node's ID", n.ID(), id)
			expect(t, "the running allocs", n.AwaitAllocs("web", "running", 3).IDs(), before.IDs())
			expectText(t, n.Run("var", "get", "-item", "colour", "app"), "red")
			awaitOutput(t, n, "alloc exec "+before.On(n)[0].ID+" printenv NODE", n.Name+"\n[exit 0]")
			expectSameTasks(t, c, "web", tasks)
			if name != "deleted" {
				awaitOutput(t, n, "status", "set aside")
				aside, _ := filepath.Glob(n.Path("state.db.damaged-*"))
				expect(t, "files set aside", len(aside), 1)
			}
			n.Run("job", "stop", "web")
			expect(t, "processes after the stop", len(c.Tasks("web")), 0)
		})
	}
}

func TestAStateFileOfANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	n := harness.Loopback(t, 1).Start().Nodes[0]
	n.Stop()
	db, err := bbolt.Open(n.Path("state.db"), 0o600, nil)
	harness.Must(t, err)
	harness.Must(t, db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte(strconv.Itoa(store.Format+1)))
	}))
	harness.Must(t, db.Close())
	before, err := os.ReadFile(n.Path("state.db"))
	harness.Must(t, err)

	expectRefusal(t, tryStart(n), "state.db", "newer release")
	after, err := os.ReadFile(n.Path("state.db"))
	harness.Must(t, err)
	expect(t, "the file is untouched", bytes.Equal(after, before), true)
}

func TestASnapshotRestoresIntoAFreshCluster(t *testing.T) {
	t.Parallel()
	old := harness.Loopback(t, 1).Start()
	n, snapshot := old.Nodes[0], filepath.Join(old.Dir, "backup.snap")
	n.Run("var", "put", "app", "password=swordfish")
	n.RunJob(harness.Job{ID: "web", Count: 2}.String())
	n.RunJob(harness.Job{ID: "retired"}.String())
	n.Run("job", "stop", "retired")
	token := createToken(t, n, "viewer")
	n.Run("snapshot", "save", snapshot)
	n.Crash()
	saved, err := os.ReadFile(snapshot)
	harness.Must(t, err)
	expect(t, "the secret shows in the snapshot", bytes.Contains(saved, []byte("swordfish")), false)

	stranger := harness.Loopback(t, 1).Start().Nodes[0]
	expectRefusal(t, stranger.Try("snapshot", "restore", snapshot), "-key-file")
	expectText(t, stranger.Run("snapshot", "inspect", "-key-file", n.KeyFile, snapshot), "retired")

	fresh := harness.Loopback(t, 2)
	first, second := fresh.Nodes[0], fresh.Nodes[1]
	first.KeyFile, second.KeyFile = n.KeyFile, n.KeyFile
	fresh.Start()
	expectText(t, first.Run("snapshot", "restore", snapshot), "2 jobs", "1 variable", "1 token")
	awaitIdle(t, fresh, "web", 2)
	expectText(t, second.Run("var", "get", "-item", "password", "app"), "swordfish")
	expectText(t, second.Run("job", "status", "-address", second.URL(), "-token", token.Secret), "web", "retired")
	expect(t, "allocs of the stopped job", len(allocs(t, second, "retired")), 0)
}
