package transfer

import (
	"context"
	"fmt"

	"caravan/storage/internal/files"
)

// hashBuffer is small so that the sender can start to compare after 16 MB or so have been hashed.
const hashBuffer = 16 << 10

// Receiver is the side of a transfer that makes the copy. It serves one goroutine.
type Receiver struct {
	conn   Conn
	dir    string
	rounds int
	failed bool
	// sources says, for each file in dir that has several names, which of the sender's files it is the copy of.
	sources map[files.ID]files.ID
}

// NewReceiver returns a receiver that makes dir a copy of the sender's tree. It creates dir if need be, and deletes
// whatever is in dir and not in the tree. Nothing else may write to dir until the last round is over.
func NewReceiver(conn Conn, dir string) *Receiver {
	return &Receiver{conn: conn, dir: dir, sources: map[files.ID]files.ID{}}
}

// Receive runs one round, against one call of Send. When it succeeds, all of the round is on disk.
//
// It calls progress, if that is not nil, for each file and each piece of one, so progress must be quick. It is
// given how many bytes are done of the regular files that may have changed, whether they had to be sent or not.
func (r *Receiver) Receive(ctx context.Context, progress func(done int64)) (Stats, error) {
	if progress == nil {
		progress = func(int64) {}
	}
	var stats Stats
	err := exchange(ctx, r.conn, hashBuffer, func(ctx context.Context, w *wire) (err error) {
		if r.failed {
			return errFailedBefore
		}
		stats, err = r.round(ctx, w, progress)
		return err
	})
	r.rounds++
	r.failed = err != nil
	return stats, err
}

func (r *Receiver) round(ctx context.Context, w *wire, progress func(done int64)) (Stats, error) {
	hello, err := receive[greeting](w)
	if err != nil {
		return Stats{}, err
	}
	if hello.Version != protocolVersion {
		return Stats{}, fmt.Errorf("the sender speaks version %d of the transfer protocol and the receiver version %d; upgrade the older node",
			hello.Version, protocolVersion)
	}
	root, err := files.CreateRoot(r.dir)
	if err != nil {
		return Stats{}, err
	}
	defer root.Close()
	m := &mirror{root: root, cursor: files.NewCursor(root), syncer: files.NewSyncer(root), sources: r.sources}
	defer m.cursor.Close()
	defer m.syncer.Close()

	if err := m.readList(w); err != nil {
		return Stats{}, err
	}
	if err := m.patchFiles(ctx, w, hello.Seed, r.rounds == 0, progress); err != nil {
		return Stats{}, err
	}
	stats, err := receive[Stats](w)
	if err != nil {
		return Stats{}, err
	}
	if err := m.makeLinks(); err != nil {
		return Stats{}, err
	}
	if err := m.finishFolders(hello.Whole); err != nil {
		return Stats{}, err
	}
	return stats, m.syncer.Sync()
}
