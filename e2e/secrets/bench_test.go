package secrets_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"testing"
	"time"

	"caravan/alloc/credentials"
	"caravan/alloc/identity"
	"caravan/alloc/vault"
	"caravan/cluster"
	"caravan/e2e/harness"
	"caravan/model"
)

// BenchmarkLogIn times all that a vault block adds to a start, beside a bare login to the same Vault. The tasks stay
// logged in, so with -benchtime 1000x it also shows what a thousand cost in threads.
func BenchmarkLogIn(b *testing.B) {
	s := newSite(b)
	s.role(b, "slow", values{"token_period": "1h"})
	keys, err := os.ReadFile(s.KeyFile)
	harness.Must(b, err)
	ring, err := cluster.ParseKeyring(string(keys))
	harness.Must(b, err)
	client, err := vault.NewClient(vault.Config{Address: "unix://" + s.socket(), AuthPath: "jwt-nomad", Role: "slow"})
	harness.Must(b, err)
	provider := &credentials.Provider{
		SigningKey: ring.SigningKey, Vault: client, Log: slog.Default(), ExtraClaims: map[string]string{"place": "default/t"},
		VaultIdentity: model.WorkloadIdentity{Name: model.VaultIdentity, Audience: []string{"vault.io"}, TTL: time.Hour},
	}
	task := credentials.Task{
		Alloc: &model.Alloc{Placement: &model.Placement{Job: model.JobKey{Namespace: "default", ID: "web"}}, Spec: &model.Job{}},
		Spec:  &model.Task{Name: "t", Vault: &model.Vault{Env: true, File: true}}, Node: &model.Node{}, Mode: 0o600,
	}
	claims := identity.NewClaims(task.Alloc, "t", provider.VaultIdentity, "", time.Now())
	claims.Extra = provider.ExtraClaims
	token, err := identity.Sign(claims, ring.SigningKey())
	harness.Must(b, err)

	var whole, bare []time.Duration
	threads := pprof.Lookup("threadcreate").Count()
	for b.Loop() {
		task.AllocDir = filepath.Join(s.cluster.Dir, "allocs", strconv.Itoa(len(whole)))
		harness.Must(b, os.MkdirAll(filepath.Join(task.AllocDir, "t", "secrets"), 0o700))
		began := time.Now()
		set := provider.Open(task)
		b.Cleanup(set.Close)
		harness.Must(b, set.Issue(b.Context(), func([]model.Wait) {}))
		issued := time.Now()
		_, err := s.vault.Logical().Write("auth/jwt-nomad/login", values{"jwt": token, "role": "slow"})
		harness.Must(b, err)
		whole, bare = append(whole, issued.Sub(began)), append(bare, time.Since(issued))
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(median(whole), "ms/start")
	b.ReportMetric(median(bare), "ms/login")
	b.ReportMetric(float64(pprof.Lookup("threadcreate").Count()-threads), "threads")
	b.ReportMetric(float64(runtime.NumGoroutine()), "goroutines")
}
