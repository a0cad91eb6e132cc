package transfer

import (
	"context"
	"os"

	"github.com/zeebo/xxh3"

	"caravan/storage/internal/files"
)

// progressStep is how much of a file is compared before the receiver hears of it, even if nothing differs.
const progressStep = 64 << 20

// differ takes the third step of a round: it sends the blocks that the receiver lacks.
type differ struct {
	wire   *wire
	seed   uint64
	stats  *Stats
	cursor *files.Cursor
	buf    []byte
	theirs remoteBlocks
}

func sendContents(ctx context.Context, w *wire, root files.File, seed uint64, listed []listedFile, stats *Stats) error {
	d := differ{w, seed, stats, files.NewCursor(root), make([]byte, readSize), remoteBlocks{wire: w}}
	defer d.cursor.Close()
	settled := 0
	for _, file := range listed {
		if file.settled() {
			settled++
		}
	}
	if settled > files.ManyFiles {
		// This leaves nothing to wait for when each file is written back.
		if err := root.SyncFilesystem(); err != nil {
			return err
		}
	}
	for index, file := range listed {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		d.theirs.startFile(index)
		changed, err := d.sendFile(ctx, file)
		if err != nil {
			return err
		}
		if changed {
			file.node.stamp = stamp{}
			stats.Changed++
		}
		stats.Files++
		stats.Bytes += file.stamp.size
		if err := w.send(patch{Kind: patchEnd}); err != nil {
			return err
		}
	}
	// The receiver cannot go on until its last hashes have been read.
	d.theirs.startFile(len(listed))
	return d.theirs.skipTo(0)
}

func (f listedFile) settled() bool { return f.node.stamp != stamp{} }

// sendFile reports whether the file has changed since it was listed. The next round then mends whatever was sent.
func (d *differ) sendFile(ctx context.Context, listed listedFile) (changed bool, err error) {
	file, info, err := d.cursor.OpenRegular(listed.path, os.O_RDONLY)
	if files.Vanished(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	defer file.Close()
	if info.ID != listed.stamp.id {
		return true, nil
	}
	if listed.settled() {
		if err := file.Writeback(); err != nil { // See stamp.
			return false, err
		}
	}

	var done, reported int64
	err = file.ReadData(listed.stamp.size, d.buf, func(offset int64, data []byte) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := d.sendHole(done, offset); err != nil {
			return err
		}
		done = offset + int64(len(data))
		if err := d.sendBlocks(offset, data); err != nil || done-reported < progressStep {
			return err
		}
		reported = done
		if err := d.wire.send(patch{Kind: patchProgress, Offset: done}); err != nil {
			return err
		}
		return d.wire.out.Flush()
	})
	if err != nil {
		return false, err
	}
	if err := d.sendHole(done, listed.stamp.size); err != nil {
		return false, err
	}
	info, err = file.Info()
	return stampOf(info) != listed.stamp, err
}

// sendHole sends the hole from start to end, if the receiver has data there.
func (d *differ) sendHole(start, end int64) error {
	if start == end {
		return nil
	}
	if err := d.theirs.skipTo(end); err != nil || d.theirs.skippedUntil <= start {
		return err
	}
	return d.wire.send(patch{patchHole, start, end - start})
}

// sendBlocks sends the blocks of data that differ, with neighbours joined in one patch.
func (d *differ) sendBlocks(offset int64, data []byte) error {
	limit := offset + int64(len(data))
	unsent := offset // From here to the current block, all differs.
	sendUntil := func(end int64) error {
		if unsent == end {
			return nil
		}
		if err := d.wire.send(patch{patchData, unsent, end - unsent}); err != nil {
			return err
		}
		d.stats.Sent += end - unsent
		_, err := d.wire.out.Write(data[unsent-offset : end-offset])
		return err
	}
	for start := offset; start < limit; start = blockEnd(start, limit) {
		end := blockEnd(start, limit)
		if err := d.theirs.skipTo(start); err != nil {
			return err
		}
		hash, held := d.theirs.hashOf(start, end)
		if !held || hash != xxh3.Hash128Seed(data[start-offset:end-offset], d.seed) {
			continue
		}
		if err := sendUntil(start); err != nil {
			return err
		}
		unsent = end
	}
	return sendUntil(limit)
}

// remoteBlocks steps through the receiver's blocks as they arrive.
type remoteBlocks struct {
	wire         *wire
	file         int
	next         blockHashes // what is left of the last message
	exhausted    bool
	skippedUntil int64 // the end of the last block of this file that was skipped
}

func (r *remoteBlocks) startFile(index int) { r.file, r.skippedUntil = index, 0 }

// skipTo skips the blocks that begin before offset in the current file.
func (r *remoteBlocks) skipTo(offset int64) error {
	for !r.exhausted {
		switch {
		case len(r.next.Hashes) == 0 || r.next.File < r.file:
			var err error
			r.next, err = receive[blockHashes](r.wire)
			if err != nil {
				return err
			}
			r.exhausted = len(r.next.Hashes) == 0
		case r.next.File > r.file || r.next.Offset >= offset:
			return nil
		default:
			end := r.nextEnd()
			r.next = blockHashes{r.file, end, r.next.Length - (end - r.next.Offset), r.next.Hashes[1:]}
			r.skippedUntil = end
		}
	}
	return nil
}

// hashOf returns the hash of the next block, if that has exactly these bounds.
func (r *remoteBlocks) hashOf(start, end int64) (xxh3.Uint128, bool) {
	if r.exhausted || r.next.File != r.file || r.next.Offset != start || r.nextEnd() != end {
		return xxh3.Uint128{}, false
	}
	return r.next.Hashes[0], true
}

func (r *remoteBlocks) nextEnd() int64 { return blockEnd(r.next.Offset, r.next.Offset+r.next.Length) }
