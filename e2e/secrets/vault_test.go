package secrets_test

import (
	"crypto/tls"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"caravan/e2e/harness"
)

const withVault = "vault {}\n"

// The parts share one Vault, which takes seconds to start. Those that disturb the agent or Vault come last, one by one.
func TestVault(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.role(t, "slow", values{"token_period": "1h"})
	logIn := s.startPostgres(t)
	t.Run("together", func(t *testing.T) {
		for name, part := range map[string]func(*testing.T){
			"KV": s.testKV, "refusal": s.testRefusal, "PKI": s.testPKI, "token at its limit": s.testTokenLimit,
			"database": func(t *testing.T) { s.testDatabase(t, logIn) },
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				part(t)
			})
		}
	})
	t.Run("restart of the agent", func(t *testing.T) { s.testAgentRestart(t, logIn) })
	t.Run("seal", s.testSeal)
	t.Run("nothing shows", s.testNothingShows)
}

func (s *site) run(job, script, task string) {
	s.RunJob(harness.Job{ID: job, Script: script, Task: task}.String(), "-detach")
}

func (s *site) testKV(t *testing.T) {
	s.write(t, "old/kv", values{"word": "hunter-1", "ttl": "1s"})
	s.write(t, "kv/data/kv/db", values{"data": values{"word": "hunter-2", "port": 1000000}})
	s.run("kv", show("$(cat secrets/all) ${secret.db.word}"), withVault+`secret "db" {
			provider = "vault"
			path     = "kv/data/${NOMAD_JOB_ID}/db"
			config { engine = "kv_v2" }
		}
		`+template("secrets/all", `{{(secret "old/kv").Data.word}} {{(secret "kv/data/kv/db").Data.data.port}} {{(secret "kv/kv/db?version=1").Data.data.word}} `+
		`{{(secret "kv/kv/note" "text=a=b").Data.version}} {{secrets "kv/kv/"}}`, ""))
	expect(t, "first start", awaitLines(t, s.cluster, "kv", 1)[0], "hunter-1 1000000 hunter-2 1 [db note] hunter-2")
	s.write(t, "old/kv", values{"word": "hunter-3", "ttl": "1s"})
	expect(t, "after a change", awaitLines(t, s.cluster, "kv", 2)[1], "hunter-3 1000000 hunter-2 1 [db note] hunter-2")
	note, err := s.vault.KVv2("kv").Get(t.Context(), "kv/note")
	harness.Must(t, err)
	expect(t, "what was written", note.Data["text"], any("a=b"))
}

func (s *site) testRefusal(t *testing.T) {
	s.run("other", show("started"), withVault+template("secrets/word", `{{(secret "kv/data/kv/db").Data.data.word}}`, ""))
	awaitWait(t, s.Node, "other", "secret kv/data/kv/db", "permission denied")
	s.run("early", show("started"), `vault { role = "later" }`)
	awaitWait(t, s.Node, "early", "a token", `role "later" could not be found`)
	s.role(t, "later", values{"token_period": "1h"})
	awaitLines(t, s.cluster, "early", 1)
	expect(t, "starts without the right", len(s.cluster.Lines("other")), 0)
}

func (s *site) testPKI(t *testing.T) {
	s.write(t, "sys/mounts/pki", values{"type": "pki"})
	s.write(t, "pki/root/generate/internal", values{"common_name": "root", "key_type": "ec", "ttl": "24h"})
	s.write(t, "pki/roles/web", values{"allow_any_name": true, "key_type": "ec"})
	const query = ` "pki/issue/web" "common_name=web.example" "ttl=8s"`
	s.run("pki", show("$(cat secrets/pair | tr '\\n' '|') $(cat secrets/key | tr '\\n' '|')"), withVault+
		template("secrets/pair", "{{with pkiCert"+query+"}}{{.Cert}}{{end}}", `change_mode = "noop"`)+
		template("secrets/key", "{{with secret"+query+"}}{{.Data.private_key}}{{end}}", ""))
	var last tls.Certificate
	for i, line := range awaitLines(t, s.cluster, "pki", 2)[:2] {
		text := []byte(strings.NewReplacer("| ", "\n", "|", "\n").Replace(line))
		pair, err := tls.X509KeyPair(text, text)
		harness.Must(t, err)
		if i > 0 {
			// Vault dates each from 30 s before it was issued, and counts in whole seconds.
			issued := pair.Leaf.NotBefore.Unix() + 30
			expect(t, "a new certificate before the end of the last", pair.Leaf.NotAfter.After(last.Leaf.NotAfter) && issued <= last.Leaf.NotAfter.Unix(), true)
		}
		last = pair
	}
	s.Run("job", "stop", "-detach", "pki")
}

func (s *site) testTokenLimit(t *testing.T) {
	s.role(t, "brief", values{"token_ttl": "4s", "token_max_ttl": "7s"})
	s.run("brief", `trap 'echo $(cat secrets/vault_token) >> $OUT/brief' HUP; echo $VAULT_TOKEN >> $OUT/brief; while :; do sleep 0.1; done`,
		"vault {\nrole = \"brief\"\nchange_mode = \"signal\"\n}")
	tokens := awaitLines(t, s.cluster, "brief", 2)
	expect(t, "the second token is new", tokens[0] != tokens[1], true)
	harness.Must(t, s.knows(tokens[1]))
	s.Run("job", "stop", "-detach", "brief")
}

func (s *site) databaseRole(t *testing.T, name, limit string) string {
	s.write(t, "database/roles/"+name, values{
		"db_name": "shop", "default_ttl": "4s", "max_ttl": limit,
		"creation_statements": `CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'`,
	})
	return template("secrets/env", `{{with secret "database/creds/`+name+`"}}LOGIN="{{.Data.username}} {{.Data.password}}"{{end}}`, "env = true")
}

func (s *site) testDatabase(t *testing.T, logIn func(name, password string) error) {
	s.run("database", show("$LOGIN"), withVault+s.databaseRole(t, "expiring", "10s"))
	first := strings.Fields(awaitLines(t, s.cluster, "database", 1)[0])
	harness.Must(t, logIn(first[0], first[1]))
	second := strings.Fields(awaitLines(t, s.cluster, "database", 2)[1])
	expect(t, "the second login is new", first[0] != second[0], true)
	harness.Must(t, logIn(second[0], second[1]))
	harness.Until(t, "the first login to expire", func() error { return harness.Equal(logIn(first[0], first[1]) != nil, true) })
	s.Run("job", "stop", "-detach", "database")
}

// awaitRenewals waits until Vault has renewed a token of 4 s three more times, which outlasts any lease of that length.
func (s *site) awaitRenewals(t *testing.T, token string) {
	seen := map[any]bool{}
	harness.Until(t, "three renewals", func() error {
		found, err := s.vault.Auth().Token().Lookup(token)
		harness.Must(t, err)
		seen[found.Data["expire_time"]] = true
		return harness.Equal(len(seen) > 3, true)
	})
}

func (s *site) testAgentRestart(t *testing.T, logIn func(name, password string) error) {
	s.role(t, "patient", values{"token_period": "8s"})
	s.run("kept", show("$LOGIN $VAULT_TOKEN"), `vault { role = "patient" }`+"\n"+s.databaseRole(t, "lasting", "1h"))
	given := strings.Fields(awaitLines(t, s.cluster, "kept", 1)[0])
	s.Kill()
	s.Start()
	s.awaitRenewals(t, given[2])
	harness.Must(t, logIn(given[0], given[1]))
	expect(t, "starts", len(s.cluster.Lines("kept")), 1)

	// A token of an hour and its lease can only have gone because they were revoked.
	s.run("revoked", show("$VAULT_TOKEN"), `vault { role = "slow" }`)
	token := awaitLines(t, s.cluster, "revoked", 1)[0]
	s.Run("job", "stop", "-detach", "revoked")
	harness.Until(t, "the token to be revoked", func() error { return harness.Equal(s.knows(token) != nil, true) })
}

func (s *site) testSeal(t *testing.T) {
	task := `vault { role = "slow" }` + "\n" + template("secrets/word", `{{(secret "old/seal").Data.word}}`, "")
	s.write(t, "old/seal", values{"word": "hunter-4", "ttl": "1s"})
	s.run("running", show("$(cat secrets/word)"), task)
	s.run("ending", show("$VAULT_TOKEN"), task)
	awaitLines(t, s.cluster, "running", 1)
	token := awaitLines(t, s.cluster, "ending", 1)[0]

	harness.Must(t, s.vault.Sys().Seal())
	awaitWait(t, s.Node, "running", "secret old/seal", "Vault is sealed")
	s.Stop()
	s.Start()
	s.run("starting", show("$(cat secrets/word)"), task)
	awaitWait(t, s.Node, "starting", "a token", "Vault is sealed")
	s.Run("job", "stop", "-detach", "ending")
	s.AwaitAllocs("ending", "complete", 1)

	s.unseal(t)
	expect(t, "the start that waited", awaitLines(t, s.cluster, "starting", 1)[0], "hunter-4")
	awaitWait(t, s.Node, "running", "Tasks are running")
	harness.Until(t, "the token to be revoked", func() error { return harness.Equal(s.knows(token) != nil, true) })

	harness.Must(t, s.process.Signal(syscall.SIGSTOP))
	s.run("stalled", show("started"), task)
	awaitWait(t, s.Node, "stalled", "Vault is slow")
	harness.Must(t, s.process.Signal(syscall.SIGCONT))
	awaitLines(t, s.cluster, "stalled", 1)
	expect(t, "starts of the task that ran throughout", len(s.cluster.Lines("running")), 1)
}

// testNothingShows looks for the values, for the start of any Vault token, and for that of any JWT.
func (s *site) testNothingShows(t *testing.T) {
	shown := map[string]string{"the log": s.Log(), "the allocs": s.Run("alloc", "status", "-json")}
	harness.Must(t, filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, _ error) error {
		if name := filepath.Base(path); entry != nil && entry.Type().IsRegular() && (name == "state.db" || strings.HasPrefix(name, ".caravan")) {
			content, _ := os.ReadFile(path) // an alloc may end meanwhile
			shown[path] = string(content)
		}
		return nil
	}))
	expect(t, "state.db is searched", len(shown[filepath.Join(s.DataDir, "state.db")]) > 0, true)
	for where, text := range shown {
		for _, secret := range []string{"hunter-", "hvs.", "eyJhbGci", "PRIVATE KEY", strings.Fields(s.cluster.Lines("kept")[0])[1]} {
			if strings.Contains(text, secret) {
				t.Errorf("%s has %q", where, secret)
			}
		}
	}
}
