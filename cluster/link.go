package cluster

import (
	"cmp"
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"caravan/internal/bell"
	"caravan/model"
	"caravan/store"
)

// pushQueue is how many pushes may wait for a slow peer. Beyond that they are dropped, and the peer pulls.
const pushQueue = 256

// link is one multiplexed connection to one process of a peer.
type link struct {
	cluster    *Cluster
	node       model.NodeID
	process    processID
	writer     store.Writer
	relay      model.NodeID
	generation uint64
	dialler    model.NodeID

	carrier *carrier
	session *yamux.Session

	pushes chan []byte
	synced chan struct{} // closed after the first pull
	fence  bell.Bell     // a fence is wanted
	repair bell.Bell     // digests should be compared

	// The cluster's mutex guards these: this node's latest writes as of the last fence, and of the last one that
	// the peer could also put on disk.
	read, stored model.Index
}

func (c *Cluster) newLink(conn net.Conn, theirs *greeting, from origin) *link {
	l := &link{
		cluster: c, node: theirs.Node, relay: from.relay,
		process: theirs.Process, writer: cmp.Or(theirs.Writer, store.Writer(theirs.Process)),
		generation: theirs.Generation, dialler: theirs.Node,
		pushes: make(chan []byte, pushQueue),
		synced: make(chan struct{}), fence: bell.New(), repair: bell.New(),
	}
	multiplex := yamux.Server
	if from.dialled {
		multiplex, l.generation, l.dialler = yamux.Client, from.generation, c.self
	}
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.EnableKeepAlive = false
	// A stream may have this much under way: what a link of 1 Gbit/s holds at a round trip of 50 ms, for moving data.
	config.MaxStreamWindowSize = 8 << 20
	config.StreamOpenTimeout = 0
	config.StreamCloseTimeout = 30 * time.Second
	l.carrier = &carrier{Conn: conn}
	l.session = must(multiplex(l.carrier, config))
	return l
}

// supersedes reports whether the link should replace another. Both ends come to the same answer. If A and B dial each
// other at once and each kept the link that came first, each could close the one that the other has kept.
func (l *link) supersedes(other *link) bool {
	return l.process != other.process || other.session.IsClosed() ||
		cmp.Or(cmp.Compare(l.generation, other.generation), cmp.Compare(other.dialler, l.dialler)) > 0
}

// close ends the link from below. If the session were closed first, the readers of its streams would spin until it had
// seen its connection end, and on one processor they would keep it from seeing that.
func (l *link) close() {
	l.carrier.Close()
	<-l.closed()
}

// revoked reports whether the link was opened with a key that is no longer in the keyring. A relayed link ends with
// the links that carry it.
func (l *link) revoked() bool {
	conn, direct := l.carrier.Conn.(tlsConn)
	return direct && conn.revoked()
}

func (l *link) closed() <-chan struct{} { return l.session.CloseChan() }

// ping returns a channel that is closed if the peer answers.
func (l *link) ping() <-chan struct{} {
	answered := make(chan struct{})
	go func() {
		if _, err := l.session.Ping(); err == nil {
			close(answered)
		}
	}()
	return answered
}

// run serves the link until it breaks or ctx ends.
func (l *link) run(ctx context.Context) {
	c := l.cluster
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, l.close)
	if l.revoked() {
		return // the keyring changed during the handshake, when KeyringChanged could not see the link
	}
	for _, work := range []func(context.Context) error{l.sendPushes, l.syncLoop} {
		c.tasks.Go(func() {
			if err := work(ctx); ctx.Err() == nil {
				c.log.Debug("a link to a peer broke", "node", l.node, "error", err)
			}
			cancel()
		})
	}
	for {
		accepted, err := l.session.AcceptStream()
		if err != nil {
			return
		}
		c.tasks.Go(func() { l.serve(ctx, stream{accepted}) })
	}
}

func (l *link) serve(ctx context.Context, s stream) {
	var service [1]byte
	_, err := io.ReadFull(s, service[:])
	handle := l.cluster.handlers[Service(service[0])]
	if err != nil || handle == nil {
		defer s.Close()
		unknown := &model.Fault{Message: "the release on node " + l.cluster.options.Name + " cannot do this: upgrade it"}
		l.cluster.frames.write(s, envelope[*struct{}]{Fault: unknown}) //nolint:errcheck // The caller notices.
		return
	}
	handle(ctx, l, s)
}

// open starts a stream to one of the peer's services, and sends the first bytes along.
func (l *link) open(service Service, first []byte) (net.Conn, error) {
	opened, err := l.session.OpenStream()
	if err != nil {
		return nil, err
	}
	s := stream{opened}
	if _, err := s.Write(append([]byte{byte(service)}, first...)); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}
