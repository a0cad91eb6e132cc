package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/model"
	"caravan/store"
)

// Kind is what a snapshot may hold.
type Kind string

// The kinds.
const (
	Job       Kind = "job"
	Variable  Kind = "variable"
	Share     Kind = "share"
	Receiver  Kind = "receiver"
	Setting   Kind = "setting"
	Token     Kind = "token"
	Namespace Kind = "namespace"
)

// Outcome is what a restore does with one thing.
type Outcome string

// The outcomes.
const (
	// Added means that the cluster lacked it.
	Added Outcome = "added"
	// Same means that the cluster has it as it was saved.
	Same Outcome = "same"
	// Kept means that the cluster has it otherwise, and Overwritten that it was then put back as it was saved.
	Kept        Outcome = "kept"
	Overwritten Outcome = "overwritten"
	// Skipped means that the cluster lacks it, and must not get it back.
	Skipped Outcome = "skipped"
	// Failed means that it was to be put back, and cannot be.
	Failed Outcome = "failed"
)

// Item says what becomes of one thing in a snapshot. It holds no secret.
type Item struct {
	Kind            Kind
	Namespace, Name string
	Outcome         Outcome
	// Detail says how it differs, or why it is not restored.
	Detail string
}

// Writes reports whether the thing is put into the cluster.
func (i Item) Writes() bool { return i.Outcome == Added || i.Outcome == Overwritten }

func (i Item) with(outcome Outcome, detail string) Item {
	i.Outcome, i.Detail = outcome, detail
	return i
}

// comparison decides what becomes of each thing in a snapshot.
type comparison struct {
	overwrite bool
	saved     *Snapshot
	// own is set if the snapshot is known to be of this cluster. What that lacks has then been removed since.
	own bool
}

func (c comparison) existing(item Item, differences ...string) Item {
	switch detail := strings.Join(differences, "; "); {
	case detail == "":
		return item.with(Same, "")
	case c.overwrite:
		return item.with(Overwritten, detail)
	default:
		return item.with(Kept, detail)
	}
}

func (c comparison) variable(v *store.View, saved *model.Variable) Item {
	item := Item{Kind: Variable, Namespace: saved.Key.Namespace, Name: saved.Key.Path, Outcome: Added}
	live := v.Variable(saved.Key)
	if live == nil {
		return item
	}
	return c.existing(item, changedKeys("item", saved.Items, live.Items)...)
}

// share gives back a right that was taken away on this cluster only when it is asked to overwrite.
func (c comparison) share(v *store.View, saved *model.Share) Item {
	item := Item{Kind: Share, Namespace: saved.Job.Namespace, Name: saved.Prefix + " with " + saved.Job.ID, Outcome: Added}
	switch {
	case v.Share(saved.Job, saved.Prefix) != nil:
		return item.with(Same, "")
	case c.own:
		return c.existing(item, "it has been unshared")
	}
	return item
}

// receiver matters most on a fresh cluster, which would otherwise run all its jobs again and tell nobody of their failures.
func (c comparison) receiver(v *store.View, saved *model.Receiver) Item {
	item := Item{Kind: Receiver, Name: saved.Name, Outcome: Added}
	switch live := v.Receiver(saved.Name); {
	case live == nil && c.own:
		return c.existing(item, "it has been removed")
	case live == nil:
		return item
	case live.URL != saved.URL || live.Format != saved.Format:
		return c.existing(item, "its URL or format has changed")
	default:
		return item.with(Same, "")
	}
}

func (c comparison) namespace(v *store.View, saved *model.Namespace) Item {
	item, live := Item{Kind: Namespace, Name: saved.Name, Outcome: Added}, v.Namespace(saved.Name)
	if live == nil || live.Deleted {
		return item
	}
	differences := changedKeys("meta", saved.Meta, live.Meta)
	if saved.Description != live.Description {
		differences = append(differences, "its description has changed")
	}
	return c.existing(item, differences...)
}

func (c comparison) schedulerConfig(v *store.View, saved *model.SchedulerConfig) Item {
	item, live := Item{Kind: Setting, Name: "preemption", Outcome: Added}, v.SchedulerConfig()
	switch {
	case live.ModifyIndex == 0:
		return item
	case slices.Equal(saved.Preempting, live.Preempting):
		return c.existing(item)
	}
	return c.existing(item, "other types of job may preempt")
}

func changedKeys(what string, saved, live map[string]string) []string {
	both := maps.Collect(maps.All(saved))
	maps.Copy(both, live)
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool {
		was, had := saved[key]
		is, has := live[key]
		return was == is && had == has
	})
	if len(changed) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s %s has changed", what, strings.Join(changed, ", "))}
}

// token never brings back one that was revoked. The first release left no record of that. So a token that is missing
// from the cluster that once had it is taken for revoked too.
func (c comparison) token(v *store.View, saved *model.Token) Item {
	item := Item{Kind: Token, Name: saved.Name, Outcome: Added}
	switch {
	case v.Token(saved.Hash) != nil:
		return item.with(Same, "")
	case v.Revoked(saved.ID) || c.own:
		return item.with(Skipped, "it has been revoked")
	case c.saved.Origin == store.Dot{} && saved.Created.After(founded(v)):
		// Format 1 does not say which cluster it is of. One that is older than the token may have had it.
		return item.with(Skipped, "it may have been revoked")
	}
	return item
}

// founded returns when the oldest of a cluster's nodes first started.
func founded(v *store.View) time.Time {
	first := slices.MinFunc(v.Nodes(), func(a, b *model.NodeState) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return time.UnixMicro(int64(first.CreateIndex))
}

func (c comparison) job(v *store.View, saved *model.Job) Item {
	item, live := Item{Kind: Job, Namespace: saved.Key.Namespace, Name: saved.Key.ID, Outcome: Added}, v.Job(saved.Key)
	switch {
	case live == nil && saved.Parent != "" && c.own:
		return item.with(Skipped, "it has ended since, and would run again")
	case live == nil:
		return item
	}
	var differences []string
	if live.Digest != saved.Digest {
		differences = append(differences, "it has been changed")
	}
	switch {
	case live.Stopped && !saved.Stopped:
		differences = append(differences, "it has been stopped")
	case saved.Stopped && !live.Stopped:
		differences = append(differences, "it has been started")
	}
	for _, was := range saved.Groups {
		if is := live.Group(was.Name); is != nil && is.Count != was.Count {
			differences = append(differences, fmt.Sprintf("the count of %s has gone from %d to %d", was.Name, was.Count, is.Count))
		}
	}
	return c.existing(item, differences...)
}
