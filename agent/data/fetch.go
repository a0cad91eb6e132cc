package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sync/errgroup"

	"caravan/alloc"
	"caravan/internal/retry"
	"caravan/model"
	"caravan/storage/transfer"
	"caravan/store"
)

const (
	// Rounds go on while the work runs until one sends no more than smallRound, or they have stopped getting shorter.
	smallRound = 1 << 20
	mostRounds = 10
	// resumeAfter is the pause after a stream has broken.
	resumeAfter = 250 * time.Millisecond
	// progressEvery is how often the cluster is told how far a move has come.
	progressEvery = 500 * time.Millisecond
	// freePart is the part of its disk, one in so many, that a target keeps free. Any less and it would refuse work.
	freePart = 20
)

// fetching is the target's side of the move of one copy.
type fetching struct {
	*Manager
	source   *model.Copy
	target   model.CopyID
	conn     *watchedConn
	receiver *transfer.Receiver
	release  func()

	done, total atomic.Int64
}

// watchedConn remembers that it has failed, which tells a broken stream from a move that cannot work.
type watchedConn struct {
	net.Conn
	broken atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error)  { return c.note(c.Conn.Read(p)) }
func (c *watchedConn) Write(p []byte) (int, error) { return c.note(c.Conn.Write(p)) }

func (c *watchedConn) note(n int, err error) (int, error) {
	// A round that fails for a reason of its own ends its reads with a deadline.
	if timeout, ok := errors.AsType[net.Error](err); err != nil && (!ok || !timeout.Timeout()) {
		c.broken.Store(true)
	}
	return n, err
}

// fetch brings some copies here. All are copied while the work runs, before any of them stops it.
func (o *opening) fetch(ctx context.Context, sources []*model.Copy) error {
	moves := make([]*fetching, len(sources))
	for i, source := range sources {
		moves[i] = &fetching{Manager: o.Manager, source: source}
	}
	var final atomic.Bool
	stopTelling := o.tellProgress(moves, &final)
	together := func(step func(*fetching, context.Context) error) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, f := range moves {
			group.Go(func() error { return f.explain(f.guard(ctx, step)) })
		}
		return group.Wait()
	}
	var err error
	for _, f := range moves { // one by one, so that each finds the room that the others leave
		if err == nil {
			err = f.explain(f.begin(ctx, promised(moves)))
		}
	}
	if err == nil {
		err = together((*fetching).copyWhileRunning)
	}
	if err == nil {
		final.Store(true)
		err = together((*fetching).finish)
	}
	stopTelling()
	_, hopeless := errors.AsType[*alloc.NoDataError](err)
	for _, f := range moves {
		f.end(hopeless && ctx.Err() == nil)
	}
	return cmp.Or(context.Cause(ctx), err)
}

func promised(moves []*fetching) (bytes int64) {
	for _, f := range moves {
		bytes += f.total.Load()
	}
	return bytes
}

func (o *opening) tellProgress(moves []*fetching, final *atomic.Bool) (stop func()) {
	stopped := make(chan struct{})
	var telling sync.WaitGroup
	telling.Go(func() {
		reason := "it is being copied from node " + o.nodeName(moves[0].source.Node)
		for o.Waiting != nil {
			select {
			case <-time.After(progressEvery):
			case <-stopped:
				return
			}
			progress := &model.Transfer{Total: promised(moves), Final: final.Load()}
			for _, f := range moves {
				progress.Bytes += min(f.done.Load(), f.total.Load())
			}
			o.tell(reason, progress)
		}
	})
	return func() {
		close(stopped)
		telling.Wait()
	}
}

// guard runs a step, and ends the stream if ctx ends first.
func (f *fetching) guard(ctx context.Context, step func(*fetching, context.Context) error) error {
	defer context.AfterFunc(ctx, func() { f.conn.Close() })()
	return step(f, ctx)
}

// explain tells a failure that is worth waiting out from one that ends the move.
func (f *fetching) explain(err error) error {
	_, refused := errors.AsType[*transfer.PeerError](err)
	switch {
	case err == nil:
		return nil
	case !refused && (f.conn == nil || f.conn.broken.Load()):
		return wait("the connection to node %s, which has it, broke; the copy will go on from where it was", f.nodeName(f.source.Node))
	default:
		return noData("%s could not be copied from node %s: %v", f.source, f.nodeName(f.source.Node), err)
	}
}

// ask has the source take a step.
func (f *fetching) ask(next step) (answer reply, err error) {
	if err := f.write(f.conn, request{Step: next, Copy: f.source.ID, Target: model.CopyRef{Node: f.Node, ID: f.target}}); err != nil {
		return answer, err
	}
	if err := f.read(f.conn, &answer); err != nil || answer.Refusal == "" {
		return answer, err
	}
	return answer, &transfer.PeerError{Message: answer.Refusal}
}

// begin opens the stream, checks for room, and makes the copy that is to be filled or finds that of an earlier try.
func (f *fetching) begin(ctx context.Context, promised int64) (err error) {
	f.mu.Lock()
	f.target = model.NewID[model.CopyID]()
	if earlier := f.local(func(c *model.Copy) bool { return c.Incoming() && c.Peer.ID == f.source.ID }); len(earlier) > 0 {
		f.target = earlier[0].ID
	}
	f.mu.Unlock()
	if f.release, err = f.reserve(ctx, f.target, "copied from another node"); err != nil {
		return err
	}
	// An earlier try may have got as far as "arrived". Its files may change only once the source is known to have kept its own.
	if err := f.settle(ctx, model.CopyRef{Node: f.source.Node, ID: f.source.ID}); err != nil {
		return err
	}
	if source := store.Get(f.Store, (*store.View).Inventory).Copy(f.source.ID); source == nil || source.State != model.CopyActive {
		return errors.New("the move is over") // with no stream yet, this has the caller look again
	}
	conn, err := f.Cluster.Open(ctx, f.source.Node, sendService)
	if err != nil {
		return err
	}
	f.conn = &watchedConn{Conn: conn}
	f.receiver = transfer.NewReceiver(f.conn, f.Dir.Files(f.target))
	return f.guard(ctx, func(f *fetching, ctx context.Context) error {
		answer, err := f.ask(describe)
		if err != nil {
			return err
		}
		f.total.Store(answer.Size.Bytes)
		if err := f.checkRoom(ctx, answer.Size, promised); err != nil {
			return err
		}
		return f.writeDown(answer.Copy, model.CopyArriving)
	})
}

func (f *fetching) checkRoom(ctx context.Context, size transfer.Size, promised int64) error {
	here, _ := transfer.Measure(ctx, transfer.Tree{Root: f.Dir.Files(f.target)}) // there is none before the first try
	disk := f.Disk()
	free := disk.Total.Bytes - disk.Used.Bytes - disk.Total.Bytes/freePart - promised
	if needed := size.Bytes - here.Bytes; disk.Total.Bytes > 0 && needed > free {
		return fmt.Errorf("it takes %s, and this node has %s to spare", units.BytesSize(float64(needed)), units.BytesSize(float64(max(free, 0))))
	}
	if needed := size.Files - here.Files; disk.Total.Inodes > 0 && needed > disk.Total.Inodes-disk.Used.Inodes {
		return fmt.Errorf("it has %d files, and this node has %d inodes left", needed, disk.Total.Inodes-disk.Used.Inodes)
	}
	return nil
}

// writeDown stores the new copy, as the next generation of the source's.
func (f *fetching) writeDown(source *model.Copy, state model.CopyState) error {
	c := *source
	c.Stamp, c.ID, c.Node, c.Path, c.Holders = model.Stamp{}, f.target, f.Node, f.Dir.Files(f.target), nil
	c.State, c.Generation, c.Peer = state, source.Generation+1, model.CopyRef{Node: source.Node, ID: source.ID}
	c.Bytes, c.Used = f.total.Load(), f.Now()
	if state == model.CopyActive {
		c.Peer = model.CopyRef{}
	}
	return f.locked(func() error { return f.save(c) })
}

func (f *fetching) copyWhileRunning(ctx context.Context) error {
	for rounds, before := 1, int64(math.MaxInt64); ; rounds++ {
		if _, err := f.ask(round); err != nil {
			return err
		}
		stats, err := f.receiver.Receive(ctx, func(done int64) { f.done.Store(max(f.done.Load(), done)) })
		if err != nil || rounds > 1 && (stats.Sent <= smallRound || stats.Sent > before/4*3) || rounds == mostRounds {
			return err
		}
		before = stats.Sent
	}
}

func (f *fetching) finish(ctx context.Context) error {
	answer, err := f.ask(lastRound)
	if err != nil {
		return err
	}
	if _, err := f.receiver.Receive(ctx, nil); err != nil {
		return err
	}
	if err := f.writeDown(answer.Copy, model.CopyArrived); err != nil {
		return err
	}
	if _, err := f.ask(giveUp); err != nil {
		return err
	}
	if err := f.writeDown(answer.Copy, model.CopyActive); err != nil {
		f.conn.broken.Store(true) // the move is over, and only writing that down has to be tried again
		return err
	}
	return nil
}

// end closes the stream. After a failure that waiting would not mend it frees the room, and takes a person's order back.
func (f *fetching) end(failed bool) {
	if f.conn != nil {
		f.conn.Close()
	}
	if f.release != nil {
		defer f.release()
	}
	if !failed {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.copies[f.target]; c != nil && c.State == model.CopyArriving {
		if err := f.remove(c); err != nil {
			f.Log.Warn("cannot delete what a failed move has brought", "error", err)
		}
	}
	f.Store.Write(func(tx *store.Tx) {
		if order := tx.Inventory().Order(f.source.ID); order != nil && order.Action == model.MoveData {
			tx.Delete(order)
		}
	})
}

// settle returns once this node knows all that another has to say about a copy, and no move of it is about to end.
func (m *Manager) settle(ctx context.Context, c model.CopyRef) error {
	written, err := settleMethod.Call(ctx, m.Cluster, c.Node, c.ID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return m.Store.Reach(ctx, written)
}

// undecided reserves and returns the copies that are whole, and whose moves ended without word from their sources.
func (m *Manager) undecided() []*model.Copy {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := m.local(func(c *model.Copy) bool {
		source := store.Get(m.Store, func(v *store.View) *model.NodeState { return v.Node(c.Peer.Node) })
		return c.State == model.CopyArrived && m.reserved[c.ID] == "" && source != nil && source.Liveness == model.Reachable &&
			slices.ContainsFunc(source.Copies, func(other *model.Copy) bool { return other.ID == c.Peer.ID && other.Peer.ID != c.ID })
	})
	for _, c := range copies {
		m.reserved[c.ID] = "checked with its source"
	}
	return copies
}

// decideArrival asks the source of a whole copy whether it has given up its own. If not, this one is merely a head start.
func (m *Manager) decideArrival(ctx context.Context, arrived *model.Copy) {
	err := m.settle(ctx, arrived.Peer)
	if err == nil {
		err = m.locked(func() error {
			c, source := m.copies[arrived.ID], store.Get(m.Store, (*store.View).Inventory).Copy(arrived.Peer.ID)
			if c == nil || c.State != model.CopyArrived || source == nil || source.Peer.ID == c.ID {
				return nil
			}
			partial := *c
			partial.State = model.CopyArriving
			return m.save(partial)
		})
	}
	if err != nil {
		_ = retry.Sleep(ctx, lookAgainAfter) // the release has it tried again
	}
	m.unreserve(arrived.ID)
}
