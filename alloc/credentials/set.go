package credentials

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"caravan/alloc/allocdir"
	"caravan/alloc/confine"
	"caravan/alloc/identity"
	"caravan/alloc/vault"
	"caravan/internal/bell"
	"caravan/model"
)

const (
	// slowAfter is how long a start waits for Vault before it says so.
	slowAfter = 2 * time.Second
	// retryAfter is the pause after a running task's file could not be written.
	retryAfter = 10 * time.Second

	vaultTokenVariable = "VAULT_TOKEN"
)

// Task is what credentials are issued for.
type Task struct {
	Alloc    *model.Alloc
	Spec     *model.Task
	Node     *model.Node
	AllocDir string
	// Mode and Owner are for the files that hold tokens.
	Mode  fs.FileMode
	Owner confine.Owner
}

// Change says that one of a task's tokens has been replaced, and how the task wants to be told.
type Change struct {
	// Name is for people, and tells the task's tokens apart.
	Name   string
	Mode   model.ChangeMode
	Signal string
	// Delay is how long to wait before the task is told.
	Delay time.Duration
}

// Set holds the credentials of one task. Issue or Resume comes first, and then Next, from one goroutine at a time.
// The other methods are for any goroutine. The set must be closed.
type Set struct {
	provider *Provider
	task     Task
	// identities are those that the task is shown.
	identities []model.WorkloadIdentity
	// login is the identity for Vault.
	login   model.WorkloadIdentity
	session *vault.Session // nil unless the task has a vault block and the node a Vault
	wake    bell.Bell
	// writeErr is why the last replacement failed.
	writeErr error

	mu       sync.Mutex
	given    record
	watchers map[*func()]struct{}
}

// Open returns a task's set, with what it was given before.
func (p *Provider) Open(task Task) *Set {
	s := &Set{provider: p, task: task, login: p.VaultIdentity, wake: bell.New(), watchers: map[*func()]struct{}{}}
	all := slices.Clone(task.Spec.AllIdentities())
	if own := slices.IndexFunc(all, func(id model.WorkloadIdentity) bool { return id.Name == model.VaultIdentity }); own >= 0 {
		s.login = all[own]
	} else if s.usesVault() {
		all = append(all, s.login)
	}
	s.identities = slices.DeleteFunc(all, func(id model.WorkloadIdentity) bool { return !id.Env && !id.File })
	var err error
	s.given, err = p.load(task.AllocDir, task.Spec.Name)
	if err != nil {
		s.warn("cannot read which credentials a task was given, so it gets new ones", err)
	}
	if s.given.Identities == nil {
		s.given.Identities = map[string]givenIdentity{}
	}
	return s
}

// UsesVault reports whether a task's secrets come from Vault, and not from variables. The provider may be nil.
func (p *Provider) UsesVault(task *model.Task) bool {
	return task.Vault != nil && p != nil && p.Vault != nil
}

func (s *Set) usesVault() bool { return s.provider.UsesVault(s.task.Spec) }

func (s *Set) warn(what string, err error) {
	s.provider.Log.Warn(what, "alloc", model.Short(s.task.Alloc.ID), "task", s.task.Spec.Name, "error", err)
}

// Issue gives a task that is about to start all its tokens. It waits for Vault, and calls waiting to say why.
func (s *Set) Issue(ctx context.Context, waiting func([]model.Wait)) error {
	s.given.VaultToken, s.given.Secrets = "", nil
	clear(s.given.Identities)
	if s.usesVault() {
		s.openSession(s.provider.Vault.Begin)
		if err := s.awaitVault(ctx, waiting); err != nil {
			return err
		}
		if err := s.giveVaultToken(s.session.Token()); err != nil {
			return err
		}
	}
	// These come last, or they might have expired during the wait.
	for _, spec := range s.identities {
		if err := s.giveIdentity(spec); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) awaitVault(ctx context.Context, waiting func([]model.Wait)) error {
	slow := time.After(slowAfter)
	for s.session.Token() == "" {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-slow:
			waiting(waitForToken(cmp.Or(s.session.Trouble(), vault.Slow())))
		case <-s.wake:
			if waits := s.Waits(); len(waits) > 0 {
				waiting(waits)
			}
		}
	}
	return nil
}

// Resume takes up the credentials of a task that runs already. If the first release started it, nothing is on record, and
// its default identity is the token that that release made.
func (s *Set) Resume(firstReleaseToken string) {
	if _, known := s.given.Identities[model.DefaultIdentity]; !known && len(s.task.Spec.Identities) == 0 {
		s.given.Identities[model.DefaultIdentity] = givenIdentity{Token: firstReleaseToken}
	}
	if s.usesVault() {
		s.openSession(s.provider.Vault.Resume)
	}
}

func (s *Set) openSession(open func(vault.Options, vault.State) *vault.Session) {
	s.mu.Lock() // the session may report a change before it has been returned
	defer s.mu.Unlock()
	s.session = open(vault.Options{
		Spec: *s.task.Spec.Vault,
		Identity: func() (string, error) {
			token, _, err := s.provider.sign(&s.task, s.login, time.Now())
			return token, err
		},
		Changed: func() {
			s.edit(func(given *record) { given.Vault = s.session.State() })
			s.wake.Ring()
		},
	}, s.given.Vault)
}

// edit changes the record and stores it. A full disk holds no task up: it costs new credentials if the agent restarts.
func (s *Set) edit(change func(*record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.given)
	if err := s.provider.store(s.task.AllocDir, s.task.Spec.Name, s.given); err != nil {
		s.warn("cannot store a task's credentials", err)
	}
}

func (s *Set) giveVaultToken(token string) error {
	if s.task.Spec.Vault.File {
		if err := s.writeFile(allocdir.Secrets+"/vault_token", token); err != nil {
			return err
		}
	}
	s.edit(func(given *record) { given.VaultToken = token })
	return nil
}

func (s *Set) giveIdentity(spec model.WorkloadIdentity) error {
	now := time.Now()
	token, key, err := s.provider.sign(&s.task, spec, now)
	if err != nil {
		return fmt.Errorf("signing the identity %s: %w", spec.Name, err)
	}
	if spec.File {
		if err := s.writeFile(fileOf(spec), token); err != nil {
			return err
		}
	}
	s.edit(func(given *record) {
		next, before := givenIdentity{Token: token, Keys: []identity.PublicKey{key}}, given.Identities[spec.Name].Keys
		if len(before) > 0 && !bytes.Equal(before[0], key) {
			next.Keys = append(next.Keys, before[0])
		}
		if spec.TTL > 0 { // at random, so that the allocs of a group do not all restart together
			next.Due = now.Add(spec.TTL/2 + rand.N(spec.TTL/4+1))
		}
		given.Identities[spec.Name] = next
	})
	return nil
}

func fileOf(spec model.WorkloadIdentity) string {
	if spec.Name == model.DefaultIdentity {
		return cmp.Or(spec.Filepath, allocdir.Secrets+"/nomad_token")
	}
	return cmp.Or(spec.Filepath, allocdir.Secrets+"/nomad_"+spec.Name+".jwt")
}

func variableOf(spec model.WorkloadIdentity) string {
	if spec.Name == model.DefaultIdentity {
		return "NOMAD_TOKEN"
	}
	return "NOMAD_TOKEN_" + spec.Name
}

// writeFile replaces a file in one step, so that the task never reads half a token.
func (s *Set) writeFile(path, token string) error {
	root, name, err := confine.Task{AllocDir: s.task.AllocDir, Name: s.task.Spec.Name}.Open(path)
	if err == nil {
		defer root.Close()
		err = confine.Replace(root, name, bytes.NewReader([]byte(token)), s.task.Mode, s.task.Owner)
	}
	if err != nil {
		return fmt.Errorf("writing a token to %s: %w", path, err)
	}
	return nil
}

// Close ends all renewal, and revokes nothing.
func (s *Set) Close() {
	if s.session != nil {
		s.session.Close()
	}
}

// Session returns what reads from Vault for the task, or nil.
func (s *Set) Session() *vault.Session { return s.session }

// Env returns the variables that carry the task's tokens.
func (s *Set) Env() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	env := map[string]string{}
	for _, spec := range s.identities {
		if spec.Env {
			env[variableOf(spec)] = s.given.Identities[spec.Name].Token
		}
	}
	if s.usesVault() && s.task.Spec.Vault.Env {
		env[vaultTokenVariable] = s.given.VaultToken
		if namespace := s.provider.Vault.Namespace(s.task.Spec.Vault.Namespace); namespace != "" {
			env["VAULT_NAMESPACE"] = namespace
		}
	}
	return env
}

// Replaceable reports whether a variable of Env holds a token that may be replaced while the task runs.
func (s *Set) Replaceable(variable string) bool {
	return variable == vaultTokenVariable && s.usesVault() && s.task.Spec.Vault.Env ||
		slices.ContainsFunc(s.identities, func(id model.WorkloadIdentity) bool { return id.Env && id.TTL > 0 && variableOf(id) == variable })
}

// Watch calls changed, which must not block, after a token has been replaced, until stop is called.
func (s *Set) Watch(changed func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[&changed] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, &changed)
	}
}

// KeepSecrets records the values of the task's secret blocks, which are read only once.
func (s *Set) KeepSecrets(values map[string]string) {
	s.edit(func(given *record) { given.Secrets = values })
}

// Secrets returns what KeepSecrets was given. It must not be changed.
func (s *Set) Secrets() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.given.Secrets
}

// SigningKeys returns the keys that verify the task's identities.
func (s *Set) SigningKeys() (keys []identity.PublicKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for given := range maps.Values(s.given.Identities) {
		keys = append(keys, given.Keys...)
	}
	slices.SortFunc(keys, bytes.Compare)
	return slices.CompactFunc(keys, bytes.Equal)
}
