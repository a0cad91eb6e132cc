package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/zeebo/xxh3"

	"caravan/storage/internal/files"
)

// writebackStep is how much is written to a file before the disk is told to start on it. The disk then works while the
// network does, and the sync at the end of the round is short.
const writebackStep = 8 << 20

// patchFiles brings the contents and metadata of the listed regular files up to date. The hashes go out while the
// patches come in. The two do not meet in a file: the sender patches only places whose hashes it has read.
func (m *mirror) patchFiles(ctx context.Context, w *wire, seed uint64, firstRound bool, report func(done int64)) error {
	hashed := make(chan struct{})
	go func() {
		defer close(hashed)
		if err := m.sendHashes(ctx, w, seed, firstRound); err != nil {
			w.fail(err)
		}
	}()
	defer func() { <-hashed }()

	p := patcher{wire: w, buf: make([]byte, readSize), report: report}
	report(0)
	for _, pending := range m.regular {
		file, err := m.open(pending)
		if err == nil {
			err = errors.Join(p.patchFile(file, pending.metadata), m.syncer.Add(file))
		}
		if err != nil {
			w.fail(err)
			return err
		}
	}
	return nil
}

func (m *mirror) open(pending *pendingFile) (files.File, error) {
	if pending.exists {
		file, _, err := m.cursor.OpenRegular(pending.path, os.O_RDWR)
		return file, err
	}
	dir, name, err := m.cursor.Parent(pending.path)
	if err != nil {
		return files.File{}, err
	}
	return dir.Create(name)
}

func (m *mirror) sendHashes(ctx context.Context, w *wire, seed uint64, firstRound bool) error {
	cursor := files.NewCursor(m.root)
	defer cursor.Close()
	buf := make([]byte, readSize)
	var hashes []xxh3.Uint128
	sendFile := func(index int, pending *pendingFile) error {
		file, _, err := cursor.OpenRegular(pending.path, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		if firstRound {
			// If an earlier transfer ended in a failed sync, the cache may hold pages that never reached the disk.
			if err := file.DropCache(); err != nil {
				return err
			}
		}
		return file.ReadData(pending.metadata.Size, buf, func(offset int64, data []byte) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			hashes = hashes[:0]
			limit := offset + int64(len(data))
			for start := offset; start < limit; start = blockEnd(start, limit) {
				hashes = append(hashes, xxh3.Hash128Seed(data[start-offset:blockEnd(start, limit)-offset], seed))
			}
			return w.send(blockHashes{index, offset, int64(len(data)), hashes})
		})
	}
	for index, pending := range m.regular {
		if !pending.exists || pending.metadata.Size == 0 {
			continue
		}
		if err := sendFile(index, pending); err != nil {
			return err
		}
	}
	if err := w.send(blockHashes{}); err != nil {
		return err
	}
	return w.out.Flush()
}

// patcher applies the sender's patches.
type patcher struct {
	wire   *wire
	buf    []byte
	done   int64 // bytes of the files, whether they had to be sent or not
	sent   int64
	report func(done int64)
}

func (p *patcher) patchFile(file files.File, metadata files.Metadata) error {
	bytesBefore, sentAtWriteback := p.done, p.sent
	for {
		next, err := receive[patch](p.wire)
		if err != nil {
			return err
		}
		if next.Kind == patchEnd {
			break
		}
		if err := p.apply(file, next); err != nil {
			return err
		}
		if p.sent-sentAtWriteback >= writebackStep {
			sentAtWriteback = p.sent
			if err := file.StartWriteback(); err != nil {
				return err
			}
		}
		p.done = bytesBefore + next.Offset + next.Length
		p.report(p.done)
	}
	if err := file.Resize(metadata.Size); err != nil {
		return err
	}
	p.done = bytesBefore + metadata.Size
	p.report(p.done)
	return file.Apply(metadata)
}

func (p *patcher) apply(file files.File, next patch) error {
	switch {
	case next.Kind == patchProgress:
		return nil
	case next.Kind == patchHole:
		return file.PunchHole(next.Offset, next.Length)
	case next.Kind == patchData && 0 <= next.Length && next.Length <= readSize:
		data := p.buf[:next.Length]
		if _, err := io.ReadFull(p.wire.in, data); err != nil {
			return err
		}
		p.sent += next.Length
		_, err := file.WriteAt(data, next.Offset)
		return err
	default:
		return fmt.Errorf("%s: invalid patch %+v", file.Name(), next)
	}
}
