package alert

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"caravan/internal/bubble"
	"caravan/model"
	"caravan/problem"
	"caravan/store"
	"caravan/store/storetest"
)

// cluster runs the senders of the nodes a, b and c on one store, in fake time.
type cluster struct {
	*testing.T
	store *store.Store

	mu     sync.Mutex
	posts  []string
	looks  int
	broken string // the receiver that refuses
}

func inCluster(t *testing.T, test func(*cluster)) {
	bubble.Test(t, func(t *testing.T) {
		c := &cluster{T: t, store: storetest.New(t, time.Now)}
		for _, id := range []model.NodeID{"a", "b", "c"} {
			c.put(&model.Node{ID: id, Name: string(id), Phase: model.Serving, Schema: model.CurrentSchema})
			c.store.SetLiveness(id, model.Reachable, time.Time{})
			sender := Sender{
				Node: id, Store: c.store, Problems: c.problems, Now: time.Now, Log: slog.New(slog.DiscardHandler),
				Post: func(_ context.Context, r *model.Receiver, news News, _ time.Time) error { return c.post(id, r, news) },
			}
			go func() { _ = sender.Run(t.Context()) }()
		}
		test(c)
	})
}

func (c *cluster) put(value store.Value) { c.store.Write(func(tx *store.Tx) { tx.Put(value) }) }

func (c *cluster) add(name string, format model.AlertFormat) {
	c.put(&model.Receiver{Name: name, ID: model.ReceiverID(name), Format: format})
}

func (c *cluster) problems() problem.Findings {
	c.locked(func() { c.looks++ })
	return store.Get(c.store, func(v *store.View) problem.Findings { return problem.Find(v, true, time.Now()) })
}

func (c *cluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *cluster) post(from model.NodeID, to *model.Receiver, news News) (err error) {
	line := fmt.Sprintf("%s to %s:", from, to.Name)
	for i, problems := range [][]model.Problem{news.Started, news.Cleared} {
		for _, p := range problems {
			line += fmt.Sprintf(" %c%s", "+-"[i], p.Subject.Name)
		}
	}
	c.locked(func() {
		if to.Name == c.broken {
			err = errors.New("it answered 500")
		} else {
			c.posts = append(c.posts, line)
		}
	})
	return err
}

// within lets time pass, and checks what was delivered meanwhile.
func (c *cluster) within(d time.Duration, want ...string) {
	c.Helper()
	time.Sleep(d)
	synctest.Wait()
	c.locked(func() {
		if !slices.Equal(c.posts, want) {
			c.Errorf("got %q, want %q", strings.Join(c.posts, "; "), strings.Join(want, "; "))
		}
		c.posts = nil
	})
}

func (c *cluster) lose(path string) {
	c.put(&model.LostWrite{ID: path, Variable: model.VariableKey{Namespace: "default", Path: path}})
}

func TestABurstIsToldOnceAndAnotherNodeSaysThatItCleared(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.add("ops", model.FormatJSON)
		c.within(time.Minute)
		c.lose("x")
		c.within(2 * time.Second)
		c.lose("y")
		c.within(time.Hour, "a to ops: +variable x +variable y")

		c.store.SetLiveness("a", model.Unreachable, time.Now())
		c.store.Write(func(tx *store.Tx) { tx.Delete(&model.LostWrite{ID: "x"}) })
		c.within(29*time.Second, "b to ops: -variable x")
		c.within(6*time.Second, "b to ops: +node a")
		c.store.SetLiveness("a", model.Reachable, time.Time{})
		c.within(time.Hour, "a to ops: -node a")
	})
}

func TestWhatPassesPagesNobodyAndWhatFlapsIsToldOnce(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.add("ops", model.FormatJSON)
		c.store.SetLiveness("c", model.Unreachable, time.Now())
		c.within(25 * time.Second)
		c.store.SetLiveness("c", model.Reachable, time.Time{})
		c.within(time.Hour)

		c.put(&model.NodeHealth{Node: "c", Conditions: []model.Condition{{Code: "disk-high", Since: time.Now()}}})
		c.within(time.Minute, "a to ops: +node c")
		for range 5 {
			c.put(&model.NodeHealth{Node: "c"})
			c.within(5 * time.Second)
			c.put(&model.NodeHealth{Node: "c", Conditions: []model.Condition{{Code: "disk-high", Since: time.Now()}}})
			c.within(5 * time.Second)
		}
		// Its disk is no emptier for its being silent.
		c.store.SetLiveness("c", model.Unreachable, time.Now())
		c.within(time.Hour, "a to ops: +node c")
	})
}

func TestAFailingReceiverIsRetriedAndTheOthersAreTold(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.locked(func() { c.broken = "chat" })
		c.add("chat", model.FormatJSON)
		c.add("phone", model.FormatJSON)
		c.lose("x")
		c.within(time.Hour, "a to phone: +variable x", "a to phone: +receiver chat")
		c.locked(func() { c.broken = "" })
		c.within(time.Hour, "a to chat: +variable x", "a to phone: -receiver chat")
	})
}

func TestAHeartbeatAndAlertmanagerAreCalledEachMinute(t *testing.T) {
	for format, first := range map[model.AlertFormat]string{model.FormatHeartbeat: "a to r:", model.FormatAlertmanager: "a to r: +variable x"} {
		inCluster(t, func(c *cluster) {
			c.lose("x")
			c.add("r", format)
			c.within(150*time.Second, first, "a to r:", "a to r:")
		})
	}
}

func TestAnIdleClusterIsNotLookedAt(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.lose("x")
		c.within(time.Hour)
		c.locked(func() {
			if c.looks > 0 {
				t.Errorf("%d looks without a receiver", c.looks)
			}
		})
		c.add("ops", model.FormatJSON)
		c.within(time.Minute, "a to ops: +variable x")
		c.locked(func() { c.looks = 0 })
		c.within(24 * time.Hour)
		c.locked(func() {
			if c.looks > 0 {
				t.Errorf("%d looks while nothing changed", c.looks)
			}
		})
	})
}
