package vault

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/vault/api"

	"caravan/internal/bell"
)

// rereadEvery is the longest that a change to a secret without a lease goes unseen. Vault tells nobody of one.
const rereadEvery = 5 * time.Minute

// readerPatience is how long a secret from an earlier session waits for its readers.
const readerPatience = time.Minute

// heldSecret is what is known of one query.
type heldSecret struct {
	Query  Query
	Answer Answer
	// Asked is set once Vault has been tried.
	Asked bool
	// Lease is that of a credential, or the life of a certificate. For any other secret it has only Due.
	Lease lease
	// Owner is the token whose end also ends the lease, if there is one.
	Owner string
}

func (h heldSecret) isOrphan(token string) bool { return h.Owner != "" && h.Owner != token }

func (h heldSecret) outlastsRestart(token string) bool {
	return h.Lease.ends() && time.Now().Before(h.Lease.Due) && !h.isOrphan(token)
}

// secret is a query that a session keeps answered. Its goroutine alone changes heldSecret, under the session's lock.
type secret struct {
	heldSecret

	readers map[*func()]struct{}
	// asked is closed once Vault has been tried.
	asked chan struct{}
	wake  bell.Bell
}

// addSecret needs the lock. It leaves alone a query that the session has already.
func (s *Session) addSecret(held heldSecret) *secret {
	if known := s.secrets[held.Query]; known != nil {
		return known
	}
	added := &secret{heldSecret: held, readers: map[*func()]struct{}{}, asked: make(chan struct{}), wake: bell.New()}
	if held.Asked {
		close(added.asked)
	}
	s.secrets[held.Query] = added
	if s.ctx.Err() == nil {
		s.workers.Go(func() { s.keepSecret(added) })
	}
	return added
}

// Watch keeps a query answered until stop is called. It calls changed, which must not block, when the answer changes.
func (s *Session) Watch(query Query, changed func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	watched := s.addSecret(heldSecret{Query: query})
	watched.readers[&changed] = struct{}{}
	if watched.Asked {
		watched.wake.Ring()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(watched.readers, &changed)
	}
}

// Await waits until Vault has been tried for a query that is being watched, or ctx ends.
func (s *Session) Await(ctx context.Context, query Query) {
	s.mu.Lock()
	watched, ready := s.secrets[query], s.ready
	s.mu.Unlock()
	if watched != nil && ready {
		select {
		case <-watched.asked:
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	}
}

// Answer returns the latest answer to a query that is being watched.
func (s *Session) Answer(query Query) Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if watched := s.secrets[query]; watched != nil && watched.Asked {
		return watched.Answer
	}
	return Answer{Failure: Slow()}
}

// keepSecret reads a secret, renews its lease, and reads it anew when that can go on no longer.
func (s *Session) keepSecret(kept *secret) {
	// A secret from an earlier session has no readers until the templates have been rendered again. If it fell due while
	// the agent was down, it would be dropped as unread, and a write would then be made a second time.
	if kept.Asked && !kept.Lease.Renewable {
		sleep(s.ctx, time.Now().Add(readerPatience), kept.wake)
	}
	pauses := newPauses()
	for s.ctx.Err() == nil {
		held, token := kept.heldSecret, s.Token()
		if token == "" {
			sleep(s.ctx, time.Time{}, kept.wake)
			continue
		}
		if time.Now().Before(held.Lease.Due) && !held.isOrphan(token) {
			sleep(s.ctx, held.Lease.Due, kept.wake)
			continue
		}
		next, wanted := s.refreshSecret(kept, token)
		if !wanted {
			return
		}
		failure := next.Answer.Failure
		if s.ctx.Err() != nil && failure != (Failure{}) {
			return
		}
		s.publish(kept, next)
		if failure.tokenIsGone() {
			s.noteRevoked(token)
		}
		if failure != (Failure{}) || next.Answer.Encoded == "" {
			sleep(s.ctx, time.Now().Add(pauses.NextBackOff()), kept.wake)
		} else {
			pauses.Reset()
		}
	}
}

// refreshSecret returns what a secret that is due has become. A lease is renewed even if it has no readers, since a
// template that is rendered only once leaves the task holding the credential.
func (s *Session) refreshSecret(kept *secret, token string) (next heldSecret, wanted bool) {
	held, client := kept.heldSecret, s.client.as(s.namespace, token)
	failed := func(err error) (heldSecret, bool) {
		held.Asked, held.Answer.Failure = true, failureOf(err).without(token)
		return held, true
	}
	if asked := time.Now(); held.Lease.mayRenew(asked) && !held.isOrphan(token) {
		granted, err := renew(s.ctx, client, held.Answer.Secret())
		if err != nil && !failureOf(err).Refused {
			return failed(err)
		}
		if lease, lasts := held.Lease.renewed(asked, granted); lasts {
			held.Lease, held.Answer.Failure = lease, Failure{}
			return held, true
		}
	}
	if s.forgetIfUnread(kept) {
		return held, false
	}
	if held.Query.Operation == Write && held.Answer.Encoded != "" && !held.Lease.ends() {
		// Nothing that the write made will run out, and doing it again would make something else.
		held.Lease.Due = time.Now().Add(rereadEvery)
		return held, true
	}
	asked := time.Now()
	answer, err := held.Query.send(s.ctx, client)
	if err != nil {
		return failed(err)
	}
	next = heldSecret{Query: held.Query, Asked: true, Answer: Answer{Encoded: encode(answer)}, Lease: leaseOf(answer, asked)}
	if answer != nil && (answer.LeaseID != "" || answer.Auth != nil && !answer.Auth.Orphan) {
		next.Owner = token
	}
	return next, true
}

// renew returns the time that Vault has granted, which is none with an error.
func renew(ctx context.Context, client *api.Client, held *Secret) (time.Duration, error) {
	if held.Auth != nil {
		answer, err := client.Auth().Token().RenewTokenAsSelfWithContext(ctx, held.Auth.ClientToken, 0)
		if err != nil || answer == nil || answer.Auth == nil {
			return 0, err
		}
		return seconds(answer.Auth.LeaseDuration), nil
	}
	answer, err := client.Sys().RenewWithContext(ctx, held.LeaseID, 0)
	if err != nil || answer == nil {
		return 0, err
	}
	return seconds(answer.LeaseDuration), nil
}

// leaseOf works out how long an answer is good for.
func leaseOf(answer *api.Secret, asked time.Time) lease {
	if answer == nil {
		return lease{}
	}
	var granted lease
	switch {
	case answer.Auth != nil:
		granted = newLease(asked, seconds(answer.Auth.LeaseDuration), answer.Auth.Renewable)
	case answer.LeaseID != "":
		granted = newLease(asked, seconds(answer.LeaseDuration), answer.Renewable)
	case answer.LeaseDuration == 0 && answer.Data["expiration"] != nil && answer.Data["serial_number"] != nil: // a new certificate
		number, _ := answer.Data["expiration"].(json.Number)
		expiration, _ := number.Int64()
		granted = newLease(asked, time.Unix(expiration, 0).Sub(asked), false)
	}
	if granted.ends() {
		return granted
	}
	pause := rereadEvery
	if answer.LeaseDuration > 0 { // KV 1 says so how often it wants to be read
		pause = min(pause, seconds(answer.LeaseDuration))
	}
	pause = portion(pause, 0.8, 1)
	if left, _ := answer.Data["ttl"].(json.Number); answer.Data["last_vault_rotation"] != nil {
		// Vault changes a static role's password when this runs out, and the old one stops working.
		count, _ := left.Int64()
		pause = min(pause, seconds(int(count)+1))
	}
	return lease{Due: asked.Add(pause)}
}

func (s *Session) forgetIfUnread(kept *secret) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	unread := len(kept.readers) == 0
	if unread {
		delete(s.secrets, kept.Query)
	}
	return unread
}

// publish has a secret stored before its readers are told. Were it the other way round, a crash between the two would
// leave the task with a credential whose lease the next agent does not know, and so lets run out.
func (s *Session) publish(kept *secret, next heldSecret) {
	s.mu.Lock()
	before := kept.heldSecret
	kept.heldSecret = next
	readers := slices.Collect(maps.Keys(kept.readers))
	s.mu.Unlock()
	if next != before {
		s.options.Changed()
	}
	if !before.Asked {
		close(kept.asked)
	}
	if next.Answer != before.Answer || !before.Asked {
		for _, changed := range readers {
			(*changed)()
		}
	}
}
