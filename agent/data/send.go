package data

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"caravan/cluster"
	"caravan/model"
	"caravan/scheduler"
	"caravan/storage/datadir"
	"caravan/storage/transfer"
	"caravan/store"
)

// A move of one copy is one stream, which the target drives:
//
//	target                                source
//	names the copy                        says how large it is
//	asks for a round, a few times         sends what has changed, while the work runs
//	asks for the last round               stops the work, and sends what is left
//	writes "arrived", and says so         writes "given up", and says so
//	writes "active"
//
// A crash at any point leaves one whole copy in charge. Until "given up" is on the source's disk, that is the source's,
// and the target's is worth only the time that it saves the next try. From then on it is the target's, which was
// whole before. A target that has written "arrived" and then lost the stream cannot tell which, so it keeps its copy
// and asks.
const (
	sendService  cluster.Service                         = cluster.FirstService + 24
	settleMethod cluster.Method[model.CopyID, store.Dot] = cluster.FirstService + 25
)

// step is what a target asks for next.
type step uint8

const (
	describe step = iota
	round
	lastRound
	giveUp
)

type request struct {
	Step step
	// Copy is the source's, and Target the one that is being made of it.
	Copy   model.CopyID
	Target model.CopyRef
}

type reply struct {
	// Refusal, if set, ends the move.
	Refusal string
	Copy    *model.Copy
	Size    transfer.Size
}

// maxMessage bounds a request or a reply, far above any copy's manifest.
const maxMessage = 16 << 20

func (m *Manager) write(w io.Writer, message any) error {
	body := m.Store.Codec().Encode(message)
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// read takes nothing past its message, since a round follows on the same stream.
func (m *Manager) read(r io.Reader, message any) error {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxMessage {
		return fmt.Errorf("a message of %d bytes is too large", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return m.Store.Codec().Decode(body, message)
}

// serveSettle returns once no move of a copy can still end, with a write that covers all that the node has to say.
func (m *Manager) serveSettle(ctx context.Context, id model.CopyID) (store.Dot, error) {
	err := m.until(ctx, func() (bool, error) { return m.reserved[id] == "", nil })
	return m.Store.Written(), err
}

// sending is the source's side of one move.
type sending struct {
	*Manager
	conn   net.Conn
	sender *transfer.Sender
	// release is set once the copy is reserved, and final once the target has all of it.
	release func()
	final   bool
}

func (m *Manager) serveCopy(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s := &sending{Manager: m, conn: conn, sender: transfer.NewSender(conn)}
	defer func() {
		if s.release != nil {
			s.release()
		}
	}()
	for {
		var asked request
		if m.read(conn, &asked) != nil || s.serve(ctx, asked) != nil {
			return
		}
	}
}

func (s *sending) serve(ctx context.Context, asked request) error {
	c, err := s.prepare(ctx, asked)
	answer := reply{Copy: c}
	if err == nil && asked.Step == describe {
		answer.Size, err = transfer.Measure(ctx, s.tree(c))
	}
	if ctx.Err() != nil {
		return ctx.Err() // the link is going down, which is no refusal
	}
	if err != nil {
		return errors.Join(err, s.write(s.conn, reply{Refusal: err.Error()}))
	}
	if err := s.write(s.conn, answer); err != nil {
		return err
	}
	switch asked.Step {
	case round:
		_, err = s.sender.Send(ctx, s.tree(c))
	case lastRound:
		var stats transfer.Stats
		stats, err = s.sender.SendLast(ctx, s.tree(c))
		s.final = err == nil && stats.Changed == 0
	default:
	}
	return err
}

// prepare does what a step calls for before its reply, and returns the copy as it then is.
func (s *sending) prepare(ctx context.Context, asked request) (c *model.Copy, err error) {
	if asked.Step == lastRound && s.release == nil {
		if err := s.stopUsers(ctx, asked); err != nil {
			return nil, err
		}
	}
	err = s.locked(func() error {
		if c, err = s.movable(asked); err != nil || asked.Step != giveUp {
			return err
		}
		if !s.final {
			return fmt.Errorf("something that is no alloc still writes to %s", c)
		}
		given := *c
		given.State, given.Peer = model.CopyGivenUp, asked.Target
		return s.save(given)
	})
	return c, err
}

// movable returns the copy that a target asks for, or why that may not go there. The caller holds the lock.
func (s *sending) movable(asked request) (c *model.Copy, err error) {
	c = s.copies[asked.Copy]
	s.Store.Read(func(v *store.View) {
		inventory, target := v.Inventory(), v.Node(asked.Target.Node)
		if c == nil || !c.Owned() || target == nil || inventory.Copy(c.ID) == nil || !inventory.Usable(inventory.Copy(c.ID)) {
			err = errors.New("it no longer has the data")
			return
		}
		for _, h := range c.Holders {
			switch a := v.Alloc(h.Alloc); {
			case a == nil || a.Cause() != "" || a.Spec.Type.Finishes():
			case c.Kind == model.NoData:
				err = fmt.Errorf("%s is in use", c)
			case a.Data() == model.FixedData || a.Spec.Type == model.System:
				err = fmt.Errorf("%s is also used by %s, which has fixed data there", c, a.Name())
			case !slices.ContainsFunc(v.Allocs(a.Job), func(next *model.Alloc) bool { return next.Previous == a.ID && next.Node == target.ID }):
				if refusal := scheduler.MayFollow(a, target); refusal != nil {
					err = fmt.Errorf("%s is also used by %s, which node %s cannot take: %s", c, a.Name(), target.Name, refusal.Detail)
				}
			}
		}
	})
	return c, err
}

// stopUsers returns once the copy is reserved, and no alloc has it.
func (s *sending) stopUsers(ctx context.Context, asked request) (err error) {
	ctx, stopWatching := s.whileTargetWaits(ctx)
	defer stopWatching()
	// Batch work, such as a backup, is left to finish. The service goes on meanwhile.
	users := func(batch bool) (ids []model.AllocID, err error) {
		c, err := s.movable(asked)
		if err != nil {
			return nil, err
		}
		for _, h := range c.Holders {
			a := store.Get(s.Store, func(v *store.View) *model.Alloc { return v.Alloc(h.Alloc) })
			if !batch || a != nil && a.Spec.Type.Finishes() {
				ids = append(ids, h.Alloc)
			}
		}
		return ids, nil
	}
	if err := s.until(ctx, func() (bool, error) {
		batch, err := users(true)
		free := err == nil && batch == nil && s.reserved[asked.Copy] == ""
		if free {
			s.release = s.reserveNow(asked.Copy, "moved to another node")
		}
		return free, err
	}); err != nil {
		return err
	}
	stop := model.Stop{Cause: model.CauseMoved}
	if store.Get(s.Store, func(v *store.View) bool { return v.Node(s.Node).Control.Drain != nil }) {
		stop.Cause = model.CauseDrained
	}
	return s.until(ctx, func() (bool, error) {
		left, err := users(false)
		for _, id := range left {
			s.Stop(id, stop)
		}
		return left == nil, err
	})
}

// whileTargetWaits returns a context that ends if the target hangs up. A move that has been called off must not stop
// the work hours later, when a backup has finished.
func (s *sending) whileTargetWaits(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		_, _ = s.conn.Read(make([]byte, 1)) // the target sends nothing until it has the reply
		cancel()
	}()
	return ctx, func() {
		_ = s.conn.SetReadDeadline(time.Unix(1, 0)) // a stream that cannot take this is closed, which ends the read too
		<-watched
		_ = s.conn.SetReadDeadline(time.Time{})
	}
}

// tree returns where a copy's files are now.
func (m *Manager) tree(c *model.Copy) transfer.Tree {
	root := m.Dir.Files(c.ID)
	if c.Storage.Kind != model.StickyDisk {
		return transfer.Tree{Root: root}
	}
	if len(c.Holders) > 0 {
		root = m.Runners.Dir(c.Holders[0].Alloc).Path()
	}
	return transfer.Tree{Root: root, Only: datadir.StickyFolders(root)}
}
