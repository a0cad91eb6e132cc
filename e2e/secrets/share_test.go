package secrets_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"caravan/api/wire"
	"caravan/e2e/harness"
)

func TestVariablesStandInForVaultOnceShared(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	here, there := c.Nodes[0], c.Nodes[1]
	job := harness.Job{ID: "web", On: there, Script: show("$(cat local/both) ${secret.db.user}"), Task: withVault + `secret "db" {
			provider = "vault"
			path     = "kv/data/shop/db"
		}
		` + template("local/both", `{{(secret "kv/data/shop/db").Data.data.word}} {{(nomadVar "vault/kv/shop/db").word}}`, "")}.String()
	const command = "var share -job web vault/kv/shop/db"
	here.Run("var", "put", "vault/kv/shop/db", "user=web", "word=one")
	harness.Must(t, harness.Contains(here.TryJob("run", job, "-detach").Stderr, "`agent "+command+"`"))
	awaitWait(t, here, "web", "`agent "+command+"`")

	here.Run(strings.Fields(command)...)
	expect(t, "first start", awaitLines(t, c, "web", 1)[0], "one one web")
	expect(t, "warnings once it is shared", here.TryJob("run", job, "-detach").Stderr, "")
	here.Run("var", "patch", "vault/kv/shop/db", "word=two")
	expect(t, "after a patch", awaitLines(t, c, "web", 2)[1], "two two web")

	snapshot := c.Dir + "/saved"
	here.Run("snapshot", "save", snapshot)
	there.Run("var", "unshare", "-job", "web", "vault/kv/shop/db")
	awaitWait(t, there, "web", "a share")
	there.Run("var", "patch", "vault/kv/shop/db", "word=three")
	there.Run("snapshot", "restore", snapshot)
	expect(t, "shares after a plain restore", strings.Contains(there.Run("var", "shares"), "web"), false)
	expect(t, "starts without the share", len(c.Lines("web")), 2)

	fresh := harness.Loopback(t, 1)
	fresh.Nodes[0].KeyFile = here.KeyFile
	fresh.Start().Nodes[0].Run("snapshot", "restore", snapshot)
	harness.Must(t, harness.Contains(fresh.Nodes[0].Run("var", "shares"), "vault/kv/shop/db", "web"))
}

func TestShareIsNoWayRoundTheRightToRawExec(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	token, err := harness.JSON[wire.NewToken](n, "token", "create", "-role", "deploy", "ci")
	harness.Must(t, err)
	asDeployer := func(verb string, args ...string) harness.Result {
		return n.Try(append([]string{"var", verb, "-address", n.URL(), "-token", token.Secret}, args...)...)
	}
	n.RunJob(harness.Job{ID: "root", Script: show("$(cat local/script)"), Task: template("local/script", `{{(secret "kv/script").Data.text}}`, "")}.String(), "-detach")

	harness.Must(t, asDeployer("put", "vault/kv/script", "text=theirs").Err())
	harness.Must(t, asDeployer("share", "-job", "container", "vault").Err())
	harness.Must(t, harness.Contains(asDeployer("share", "-job", "root", "vault").Stderr, "-raw-exec"))
	n.Run("var", "patch", "vault/kv/script", "text=ours")
	n.Run("var", "share", "-job", "root", "vault")
	harness.Must(t, harness.Contains(asDeployer("patch", "vault/kv/script", "text=theirs").Stderr, "-raw-exec"))
	harness.Must(t, harness.Contains(asDeployer("unshare", "-job", "root", "vault").Stderr, "-raw-exec"))
	expect(t, "the script", awaitLines(t, c, "root", 1)[0], "ours")
}

func TestPatchesMadeTogetherAllTakeEffect(t *testing.T) {
	t.Parallel()
	n := harness.Loopback(t, 1).Start().Nodes[0]
	harness.Must(t, harness.Contains(n.Try("var", "patch", "shop", "a=1").Stderr, "there is no variable"))
	n.Run("var", "put", "shop", "old=1", "kept=1")
	var patches sync.WaitGroup
	for i := range 6 {
		patches.Go(func() {
			if err := n.Try("var", "patch", "shop", fmt.Sprintf("key%d=1", i)).Err(); err != nil {
				t.Error(err)
			}
		})
	}
	patches.Wait()
	n.Run("var", "patch", "-remove", "old", "shop")
	found, _, err := n.API().Variables().Read("shop", nil)
	harness.Must(t, err)
	expect(t, "items", fmt.Sprint(found.Items), "map[kept:1 key0:1 key1:1 key2:1 key3:1 key4:1 key5:1]")
}
