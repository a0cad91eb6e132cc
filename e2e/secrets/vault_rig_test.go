// Package secrets_test runs tasks that are given identities and secrets: with a real Vault and PostgreSQL, and with none.
package secrets_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/hashicorp/vault/api"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

const vaultAddress = "http://127.0.0.1:8200"

// site is one node with a Vault beside it, on a host that has no route out.
type site struct {
	*harness.Node

	cluster   *harness.Cluster
	vault     *api.Client // has the root token
	process   *os.Process // Vault's
	unsealKey string
}

// newSite sets Vault up as for Nomad, with the role "workloads" as the default. Its tokens must be renewed every 4 s.
func newSite(tb testing.TB) *site {
	rig.Slow(tb)
	program := rig.NeedProgram(tb, "vault")
	c := harness.Hosts(tb, 1)
	s := &site{Node: c.Nodes[0], cluster: c}
	server := exec.Command(program, "server", "-config", c.Write("vault.hcl", `
		disable_mlock = true
		storage "inmem" {}
		listener "tcp" {
			address     = "127.0.0.1:8200"
			tls_disable = true
		}
		listener "unix" { address = "`+s.socket()+`" }`))
	s.process = s.serve(tb, server)
	s.Config = fmt.Sprintf(`vault {
		enabled = true
		address = %q
		default_identity {
			aud = ["vault.io"]
			ttl = "1h"
			extra_claims { place = "${job.namespace}/${task.name}" }
		}
	}`, vaultAddress)
	c.Start()

	var err error
	s.vault, err = api.NewClient(&api.Config{Address: vaultAddress, HttpClient: &http.Client{Transport: &http.Transport{DialContext: s.Host.DialContext}}})
	harness.Must(tb, err)
	harness.Until(tb, "Vault to start", func() error {
		keys, err := s.vault.Sys().Init(&api.InitRequest{SecretShares: 1, SecretThreshold: 1})
		if err == nil {
			s.vault.SetToken(keys.RootToken)
			s.unsealKey = keys.Keys[0]
		}
		return err
	})
	s.unseal(tb)
	s.write(tb, "sys/auth/jwt-nomad", values{"type": "jwt"})
	s.write(tb, "auth/jwt-nomad/config", values{
		"jwks_url":           fmt.Sprintf("http://127.0.0.1:%d/.well-known/jwks.json", harness.HTTPPort),
		"jwt_supported_algs": "RS256", "default_role": "workloads",
	})
	s.role(tb, "workloads", values{"token_period": "4s"})
	mounts, err := s.vault.Sys().ListAuth()
	harness.Must(tb, err)
	job := "{{identity.entity.aliases." + mounts["jwt-nomad/"].Accessor + ".metadata.nomad_job_id}}"
	harness.Must(tb, s.vault.Sys().PutPolicy("workloads", `
		path "kv/+/`+job+`/*" { capabilities = ["read", "list", "create", "update"] }
		path "old/*" { capabilities = ["read"] }
		path "pki/issue/*" { capabilities = ["update"] }
		path "database/creds/*" { capabilities = ["read"] }`))
	s.write(tb, "sys/mounts/old", values{"type": "kv"})
	s.write(tb, "sys/mounts/kv", values{"type": "kv", "options": values{"version": "2"}})
	return s
}

func (s *site) socket() string { return filepath.Join(s.cluster.Dir, "vault.sock") }

type values = map[string]any

// serve runs a server on the node's host until the test ends.
func (s *site) serve(tb testing.TB, server *exec.Cmd) *os.Process {
	server.Env, server.Dir = []string{"HOME=" + s.cluster.Dir}, "/"
	harness.Must(tb, s.Host.Start(server))
	tb.Cleanup(func() {
		_ = server.Process.Kill() // it may have gone with its host
		_ = server.Wait()
	})
	return server.Process
}

func (s *site) unseal(tb testing.TB) {
	_, err := s.vault.Sys().Unseal(s.unsealKey)
	harness.Must(tb, err)
}

// write tries again, since a mount takes a moment to be ready.
func (s *site) write(tb testing.TB, path string, data values) {
	tb.Helper()
	harness.Until(tb, "Vault to take "+path, func() error {
		_, err := s.vault.Logical().Write(path, data)
		return err
	})
}

func (s *site) role(tb testing.TB, name string, role values) {
	role["role_type"], role["bound_audiences"], role["token_policies"] = "jwt", "vault.io", "workloads"
	role["user_claim"], role["user_claim_json_pointer"] = "/nomad_job_id", true
	role["claim_mappings"] = values{"nomad_namespace": "nomad_namespace", "nomad_job_id": "nomad_job_id", "nomad_task": "nomad_task"}
	role["bound_claims"] = values{"/extra_claims/place": "default/t"}
	s.write(tb, "auth/jwt-nomad/role/"+name, role)
}

func (s *site) knows(token string) error {
	_, err := s.vault.Auth().Token().Lookup(token)
	return err
}

// startPostgres has Vault hand out logins at database/creds/ROLE, and returns a function that tries one.
func (s *site) startPostgres(tb testing.TB) (logIn func(name, password string) error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	account, err := user.Lookup("postgres")
	if len(found) == 0 || err != nil {
		rig.Missing(tb, "Debian's postgresql")
	}
	uid, _ := strconv.Atoi(account.Uid)
	data := filepath.Join(s.cluster.Out, "postgres")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(found[0], program), args...)
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid)}}
		return cmd
	}
	password := s.cluster.Write("postgres.password", "admin")
	harness.Must(tb, os.Chmod(password, 0o644))
	if output, err := command("initdb", "-D", data, "--no-sync", "--auth=scram-sha-256", "--pwfile", password).CombinedOutput(); err != nil {
		tb.Fatalf("initdb: %v\n%s", err, output)
	}
	// Shared memory of these sorts goes with the processes, however they end.
	s.serve(tb, command("postgres", "-D", data, "-F", "-k", "", "-h", "127.0.0.1", "-c", "dynamic_shared_memory_type=mmap"))
	s.write(tb, "sys/mounts/database", values{"type": "database"})
	s.write(tb, "database/config/shop", values{
		"plugin_name": "postgresql-database-plugin", "allowed_roles": "*", "username": "postgres", "password": "admin",
		"connection_url": "postgresql://{{username}}:{{password}}@127.0.0.1/postgres?sslmode=disable",
	})
	return func(name, password string) error {
		return s.Host.Shell(`PGPASSWORD=$3 "$1"/psql -h 127.0.0.1 -U "$2" -c 'select 1' postgres`, found[0], name, password)
	}
}

// template returns a block whose changes take effect at once.
func template(destination, text, more string) string {
	return fmt.Sprintf("template {\ndestination = %q\ndata = %q\nsplay = \"0s\"\n%s\n}\n", destination, text, more)
}

// show is a script that adds a line to the file with its job's name, and then idles.
func show(line string) string { return "echo " + line + " >> $OUT/$NOMAD_JOB_ID; " + harness.Idle }

// awaitLines waits until a job has written at least this many lines.
func awaitLines(tb testing.TB, c *harness.Cluster, job string, count int) []string {
	tb.Helper()
	harness.Until(tb, fmt.Sprintf("%d lines from %s", count, job), func() error { return harness.Equal(len(c.Lines(job)) >= count, true) })
	return c.Lines(job)
}

// awaitWait waits until a job's one alloc is described with all the parts.
func awaitWait(tb testing.TB, n *harness.Node, job string, parts ...string) {
	tb.Helper()
	harness.Until(tb, "the wait of "+job, func() error {
		allocs, err := n.Allocs(job)
		if err != nil || len(allocs) != 1 {
			return fmt.Errorf("it has %d allocs (%w)", len(allocs), err)
		}
		return harness.Contains(allocs[0].ClientDescription, parts...)
	})
}

func expect[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
