package vault

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"caravan/internal/bell"
	"caravan/model"
)

// State is all that a session needs to go on after the agent has restarted. It is secret.
type State struct {
	Namespace string
	Token     string
	Lease     lease
	Secrets   []heldSecret
}

// Options says whose session it is.
type Options struct {
	Spec model.Vault
	// Identity signs a token to log in with.
	Identity func() (string, error)
	// Changed is called after the session's State or Trouble has changed, and before any reader of secrets is told.
	Changed func()
}

// Session holds one task's token and secrets. Each has a goroutine that sleeps until it is due.
type Session struct {
	client    *Client
	options   Options
	namespace string

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// tokenGone is rung when a request shows that the token has been revoked.
	tokenGone bell.Bell

	mu    sync.Mutex
	token string
	lease lease
	// ready is set once the token may be handed out.
	ready   bool
	revoked bool
	failure Failure
	secrets map[Query]*secret
}

// Resume takes up the session of a running task. It asks Vault for nothing before that is due, so a Vault that is away
// makes no difference to the task. The session must be closed.
func (c *Client) Resume(options Options, saved State) *Session {
	s := c.newSession(options, saved)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = saved.Token != ""
	for _, held := range saved.Secrets {
		s.addSecret(held)
	}
	s.workers.Go(func() { s.keepToken(nil) })
	return s
}

// Begin starts the session of a task that is about to start, and must be closed. What an earlier session left, as before
// a reboot, is used only once Vault has confirmed the token: it may have been revoked meanwhile.
func (c *Client) Begin(options Options, earlier State) *Session {
	s := c.newSession(options, earlier)
	s.workers.Go(func() { s.keepToken(earlier.Secrets) })
	return s
}

func (c *Client) newSession(options Options, saved State) *Session {
	s := &Session{
		client: c, options: options, namespace: c.Namespace(options.Spec.Namespace),
		token: saved.Token, lease: saved.Lease, tokenGone: bell.New(), secrets: map[Query]*secret{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close stops all renewal, and revokes nothing.
func (s *Session) Close() {
	s.mu.Lock()
	s.cancel() // under the lock, so that no worker is added once the wait has begun
	s.mu.Unlock()
	s.workers.Wait()
}

// Token returns the task's token, which is empty until it has one.
func (s *Session) Token() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ready {
		return ""
	}
	return s.token
}

// Trouble says why the token could not be had or renewed at the last try.
func (s *Session) Trouble() Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// State returns what [Client.Resume] needs.
func (s *Session) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{Namespace: s.namespace, Token: s.token, Lease: s.lease}
	for _, secret := range s.secrets {
		state.Secrets = append(state.Secrets, secret.heldSecret)
	}
	return state
}

// keepToken logs in, renews the token, and replaces it before it ends.
func (s *Session) keepToken(earlier []heldSecret) {
	if s.Token() != "" && !s.awaitDue() {
		return
	}
	pauses := newPauses()
	for {
		token, lease, failure := s.refreshToken()
		if s.ctx.Err() != nil && token == "" {
			return
		}
		if token == "" {
			s.noteFailure(failure)
			if !sleep(s.ctx, time.Now().Add(pauses.NextBackOff()), nil) {
				return
			}
			continue
		}
		s.setToken(token, lease, earlier)
		earlier = nil
		pauses.Reset()
		if !s.awaitDue() {
			return
		}
	}
}

// awaitDue waits until the token needs seeing to, and reports whether it ever will. Only keepToken changes the lease.
func (s *Session) awaitDue() bool {
	return !s.options.Spec.LetExpire && sleep(s.ctx, s.lease.Due, s.tokenGone)
}

// refreshToken renews the token if that can be done, and otherwise gets another. It returns none if Vault has failed.
func (s *Session) refreshToken() (string, lease, Failure) {
	s.mu.Lock()
	token, held, revoked := s.token, s.lease, s.revoked
	s.mu.Unlock()
	if asked := time.Now(); token != "" && !revoked && held.mayRenew(asked) {
		answer, err := s.client.as(s.namespace, token).Auth().Token().RenewSelfWithContext(s.ctx, 0)
		if failure := failureOf(err); err != nil && !failure.Refused {
			return "", lease{}, failure
		}
		if err == nil && answer != nil && answer.Auth != nil {
			if next, lasts := held.renewed(asked, seconds(answer.Auth.LeaseDuration)); lasts {
				return token, next, Failure{}
			}
		}
	}
	return s.logIn()
}

func (s *Session) logIn() (string, lease, Failure) {
	identity, err := s.options.Identity()
	if err != nil {
		return "", lease{}, Failure{Summary: "the task's identity cannot be signed: " + err.Error()}
	}
	config, asked := s.client.config, time.Now()
	answer, err := s.client.as(s.namespace, "").Logical().WriteWithContext(s.ctx, "auth/"+config.AuthPath+"/login",
		map[string]any{"jwt": identity, "role": cmp.Or(s.options.Spec.Role, config.Role)})
	switch {
	case err != nil:
		return "", lease{}, failureOf(err).without(identity)
	case answer == nil || answer.Auth == nil || answer.Auth.ClientToken == "":
		return "", lease{}, Failure{Summary: "Vault gives no token at auth/" + config.AuthPath, Refused: true}
	}
	return answer.Auth.ClientToken, newLease(asked, seconds(answer.Auth.LeaseDuration), answer.Auth.Renewable), Failure{}
}

func (s *Session) noteFailure(failure Failure) {
	s.mu.Lock()
	failure = failure.without(s.token)
	changed := failure != s.failure
	s.failure = failure
	s.mu.Unlock()
	if changed {
		s.options.Changed()
	}
}

// setToken takes in a token that was renewed or is new. One that it replaces is not revoked: the task uses it, and the
// leases that end with it, until it has been told, and it is about to expire anyway.
func (s *Session) setToken(token string, lease lease, earlier []heldSecret) {
	s.mu.Lock()
	replaced := token != s.token
	s.token, s.lease, s.ready, s.revoked, s.failure = token, lease, true, false, Failure{}
	// A task that starts is given the latest values. Only credentials and certificates that are still good are used again.
	for _, held := range slices.DeleteFunc(slices.Clone(earlier), func(held heldSecret) bool { return !held.outlastsRestart(token) }) {
		s.addSecret(held)
	}
	if replaced {
		for _, secret := range s.secrets {
			secret.wake.Ring()
		}
	}
	s.mu.Unlock()
	s.options.Changed()
}

// noteRevoked has a token that Vault no longer knows replaced at once, and not at its next renewal.
func (s *Session) noteRevoked(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token == s.token {
		s.revoked = true
		s.tokenGone.Ring()
	}
}
