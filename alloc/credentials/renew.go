package credentials

import (
	"context"
	"slices"
	"time"

	"caravan/alloc/vault"
	"caravan/internal/times"
	"caravan/model"
)

// secretsDelay lets templates follow a new Vault token. Their leases end with the old one and are read anew, so without
// it a task would be restarted for the token, and a moment later again for its database login.
const secretsDelay = 500 * time.Millisecond

// replacement is a token that a running task is to be given.
type replacement struct {
	Change

	give func() error
}

// Changes lists every change that the task can be told of.
func (s *Set) Changes() (changes []Change) {
	if s.session != nil {
		changes = append(changes, s.vaultChange())
	}
	for _, spec := range s.identities {
		changes = append(changes, identityChange(spec))
	}
	return changes
}

func (s *Set) vaultChange() Change {
	return Change{"The Vault token", s.task.Spec.Vault.ChangeMode, s.task.Spec.Vault.ChangeSignal, secretsDelay}
}

func identityChange(spec model.WorkloadIdentity) Change {
	return Change{"The identity " + spec.Name, spec.ChangeMode, spec.ChangeSignal, 0}
}

// Next blocks until it has replaced some tokens, which it returns, or until Waits differs from known. Its errors are
// those of ctx and of announce.
//
// Announce is called just before a token is replaced. Afterwards nothing shows that there was a change, so this is the
// moment to record it.
func (s *Set) Next(ctx context.Context, known []model.Wait, announce func(Change) error) (changes []Change, err error) {
	for {
		due, next := s.due(time.Now())
		s.writeErr = nil
		for _, token := range due {
			if err := announce(token.Change); err != nil {
				return changes, err
			}
			if err := token.give(); err != nil {
				s.writeErr, next = err, time.Now().Add(retryAfter)
				continue
			}
			changes = append(changes, token.Change)
		}
		if len(changes) > 0 {
			s.tellWatchers()
		}
		if len(changes) > 0 || !slices.Equal(s.Waits(), known) {
			return changes, nil
		}
		var alarm <-chan time.Time
		if !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-alarm:
		case <-s.wake:
		}
	}
}

// due returns the tokens that are to be replaced now, and when the next identity is.
func (s *Set) due(now time.Time) (due []replacement, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session != nil {
		if token := s.session.Token(); token != "" && token != s.given.VaultToken {
			due = append(due, replacement{s.vaultChange(), func() error { return s.giveVaultToken(token) }})
		}
	}
	for _, spec := range s.identities {
		switch given, known := s.given.Identities[spec.Name]; {
		case known && given.Due.IsZero():
		case !now.Before(given.Due):
			due = append(due, replacement{identityChange(spec), func() error { return s.giveIdentity(spec) }})
		default:
			next = times.Earliest(next, given.Due)
		}
	}
	return due, next
}

func (s *Set) tellWatchers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for changed := range s.watchers {
		(*changed)()
	}
}

// Waits says what keeps the task's tokens from being issued or renewed. It is for the goroutine that calls Next.
func (s *Set) Waits() (waits []model.Wait) {
	if s.session != nil {
		waits = waitForToken(s.session.Trouble())
	}
	if s.writeErr != nil {
		waits = append(waits, model.Wait{Kind: model.WaitForValue, For: "a new token: " + s.writeErr.Error()})
	}
	return waits
}

func waitForToken(failure vault.Failure) []model.Wait {
	if failure == (vault.Failure{}) {
		return nil
	}
	return []model.Wait{{Kind: model.WaitForVault, For: "a token: " + failure.String(), Remedy: failure.Remedy()}}
}
