package alert

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"caravan/internal/bell"
	"caravan/internal/retry"
	"caravan/internal/times"
	"caravan/model"
	"caravan/problem"
	"caravan/store"
)

const (
	// takeover is how long a node is in charge before it posts. A blip passes meanwhile, and the last writes of the node
	// that was in charge arrive.
	takeover = 3 * time.Second
	// lookGap is the least time between two looks at the problems, however busy the cluster is.
	lookGap = time.Second
	// groupWait is how long news waits for more of the same burst, and postGap the least time between two posts.
	groupWait = 3 * time.Second
	postGap   = 10 * time.Second
	// The pause after a failed post doubles from firstPause up to longestPause. The first is short, since the failure
	// that is to be told of often upsets the network for a moment too.
	firstPause   = time.Second
	longestPause = 2 * time.Minute
	// repeatEvery is how often a heartbeat is called, and Alertmanager reminded.
	repeatEvery = time.Minute
)

// Sender posts alerts while its node is the one in charge of that.
type Sender struct {
	Node     model.NodeID
	Store    *store.Store
	Problems func() problem.Findings
	// Post is [Post], except in tests that have no network.
	Post func(context.Context, *model.Receiver, News, time.Time) error
	Now  func() time.Time
	Log  *slog.Logger
}

// Run returns when ctx ends. Without receivers, and on every node but one, it does no work and holds no timer.
func (s *Sender) Run(ctx context.Context) error {
	topics := []store.Topic{
		store.KindReceiver.Topic(), store.KindLiveness.Topic(), store.KindNode.Topic(), store.KindControl.Topic(), store.KindHealth.Topic(),
	}
	for s.Store.Until(ctx, s.inCharge, topics...) == nil && retry.Sleep(ctx, takeover) == nil {
		s.serve(ctx)
	}
	return nil
}

// inCharge picks the same node on every node of one side. No majority is needed: when a cluster of two splits, each half
// has something to say.
func (s *Sender) inCharge(v *store.View) bool {
	if len(v.Receivers()) == 0 {
		return false
	}
	able := slices.DeleteFunc(v.Nodes(), func(n *model.NodeState) bool {
		return n.Liveness != model.Reachable || n.Control.Forgotten || n.Schema < model.AlertsSchema || n.Phase != model.Serving
	})
	return len(able) > 0 && slices.MinFunc(able, func(a, b *model.NodeState) int { return cmp.Compare(a.ID, b.ID) }).ID == s.Node
}

// pace is the timing of the posts to one receiver.
type pace struct {
	newsSince time.Time // zero while there is no news
	notBefore time.Time
	repeatAt  time.Time
	pause     time.Duration // after the latest post
}

// due reports whether to post now.
func (p *pace) due(t *tracker, format model.AlertFormat, news News) bool {
	repeats := format == model.FormatHeartbeat || format == model.FormatAlertmanager && len(news.Standing) > 0
	if news.empty() {
		p.newsSince = time.Time{}
	} else {
		p.newsSince = cmp.Or(p.newsSince, t.now)
	}
	wanted := !news.empty() && t.reached(p.newsSince.Add(groupWait)) || repeats && t.reached(p.repeatAt)
	return wanted && t.reached(p.notBefore)
}

func (p *pace) posted(err error, now time.Time) {
	if err == nil {
		*p = pace{notBefore: now.Add(postGap), repeatAt: now.Add(repeatEvery)}
		return
	}
	p.pause = min(max(2*p.pause, firstPause), longestPause)
	p.notBefore = now.Add(p.pause)
}

// serve posts until the node is no longer in charge.
func (s *Sender) serve(ctx context.Context) {
	changed := bell.New()
	defer s.Store.Watch(func(*store.View, store.Change) { changed.Ring() }, store.Topic{})()
	var t tracker
	paces := map[model.ReceiverID]*pace{}
	for store.Get(s.Store, s.inCharge) {
		findings := s.Problems()
		receivers, told := s.observe(&t, findings)
		kept := map[model.ReceiverID]*pace{}
		var posting sync.WaitGroup
		for _, receiver := range receivers {
			p := cmp.Or(paces[receiver.ID], new(pace))
			kept[receiver.ID] = p
			var news News
			if receiver.Format != model.FormatHeartbeat {
				news = t.news(receiver, told[receiver.ID])
			}
			if p.due(&t, receiver.Format, news) {
				posting.Go(func() {
					err := s.deliver(ctx, receiver, news)
					p.posted(err, s.Now())
					changed.Ring() // to work out when the next is due
				})
			}
		}
		posting.Wait()
		paces = kept

		var due <-chan time.Time
		if next := times.Earliest(t.next, findings.Next); !next.IsZero() {
			due = time.After(next.Sub(s.Now()))
		}
		if retry.Sleep(ctx, lookGap) != nil {
			return
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return
		}
	}
}

// observe shows the tracker how things stand, and returns the receivers with what each has been told.
func (s *Sender) observe(t *tracker, findings problem.Findings) (receivers []*model.Receiver, told map[model.ReceiverID]map[model.ProblemID]model.Problem) {
	told = map[model.ReceiverID]map[model.ProblemID]model.Problem{}
	s.Store.Read(func(v *store.View) {
		receivers = v.Receivers()
		for _, receiver := range receivers {
			told[receiver.ID] = map[model.ProblemID]model.Problem{}
		}
		var all []model.Problem
		for _, alert := range v.Alerts() {
			if own := told[alert.Receiver]; own != nil {
				own[alert.Problem.ID], all = alert.Problem, append(all, alert.Problem)
			}
		}
		t.observe(findings.Open(), all, func(p model.Problem) bool { return onSilentNode(v, p) }, s.Now())
	})
	return receivers, told
}

func onSilentNode(v *store.View, p model.Problem) bool {
	id := p.Subject.Node
	if a := v.Alloc(p.Alloc); a != nil && !a.Ended() && a.Cause() == "" {
		id = a.Node
	}
	node := v.Node(id)
	return node != nil && node.Liveness != model.Reachable && !node.Control.Forgotten
}

// deliver posts, and stores how that went.
func (s *Sender) deliver(ctx context.Context, receiver *model.Receiver, news News) error {
	err := s.Post(ctx, receiver, news, s.Now())
	if err != nil && ctx.Err() != nil {
		return err // this agent is stopping, which is no fault of the receiver's
	}
	if err != nil {
		s.Log.Warn("cannot deliver an alert", "receiver", receiver.Name, "error", err)
	}
	s.Store.Write(func(tx *store.Tx) {
		if current := tx.Receiver(receiver.Name); current == nil || current.ID != receiver.ID {
			return
		}
		NoteDelivery(tx, receiver, err, s.Now())
		if err != nil {
			return
		}
		for _, p := range news.Started {
			tx.Put(&model.Alert{Receiver: receiver.ID, Problem: p})
		}
		for _, p := range news.Cleared {
			tx.Delete(&model.Alert{Receiver: receiver.ID, Problem: p})
		}
	})
	return err
}

// NoteDelivery stores whether posts to a receiver fail, which is itself a problem.
func NoteDelivery(tx *store.Tx, receiver *model.Receiver, err error, now time.Time) {
	switch held := tx.DeliveryFailure(receiver.ID); {
	case err == nil:
		tx.Delete(&model.DeliveryFailure{Receiver: receiver.ID})
	case held == nil:
		tx.Put(&model.DeliveryFailure{Receiver: receiver.ID, Reason: err.Error(), Since: now})
	case held.Reason != err.Error():
		tx.Put(&model.DeliveryFailure{Receiver: receiver.ID, Reason: err.Error(), Since: held.Since})
	}
}
