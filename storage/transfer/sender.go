package transfer

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"caravan/storage/internal/files"
)

var errFailedBefore = errors.New("an earlier round of this transfer failed; start a new transfer")

// Sender is the side of a transfer that has the tree. It serves one goroutine.
type Sender struct {
	conn       Conn
	top        node // what the receiver holds
	settleTime time.Duration
	failed     bool
}

// NewSender returns a sender that assumes nothing about what the receiver holds.
func NewSender(conn Conn) *Sender { return &Sender{conn: conn, settleTime: settleTime} }

// Send runs one round, against one call of Receive. When it succeeds, the receiver has the round on disk. After an
// error both sides need a new Sender and Receiver, which resume from what has arrived.
//
// The tree's Root may differ from the last round's, if the files were renamed there.
func (s *Sender) Send(ctx context.Context, tree Tree) (Stats, error) {
	return s.round(ctx, tree, true)
}

// SendLast is Send for a round that no other will follow. It is quicker, since it does not wait for the tree's dirty
// pages to be written back, which only serves to make the next round short.
func (s *Sender) SendLast(ctx context.Context, tree Tree) (Stats, error) {
	return s.round(ctx, tree, false)
}

func (s *Sender) round(ctx context.Context, tree Tree, keepStamps bool) (Stats, error) {
	var stats Stats
	err := exchange(ctx, s.conn, maxFrame, func(ctx context.Context, w *wire) error {
		if s.failed {
			return errFailedBefore
		}
		root, err := files.OpenRoot(tree.Root)
		if err != nil {
			return err
		}
		defer root.Close()
		hello := greeting{Version: protocolVersion, Seed: rand.Uint64(), Whole: tree.Whole()}
		if err := w.send(hello); err != nil {
			return err
		}

		list := newLister(w, &s.top, &stats)
		if keepStamps {
			now, err := fileClock()
			if err != nil {
				return err
			}
			list.settledBefore = now.Add(-s.settleTime)
		}
		if err := list.run(ctx, tree, root); err != nil {
			return err
		}
		if err := sendContents(ctx, w, root, hello.Seed, list.regular, &stats); err != nil {
			return err
		}
		return w.send(stats)
	})
	s.failed = err != nil
	return stats, err
}
