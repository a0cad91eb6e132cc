package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
)

// bbolt trusts its file. One flipped bit in a page's header or in the list of free pages can make it panic, loop for
// ever or overwrite live data, often not before some later commit. Its own checker shares those faults, in a goroutine
// from which no panic can be recovered. So the file is read here, with every offset checked, and bbolt gets to write
// to it only if all of it is in order.

// The layout of version 2 of bbolt's file. Numbers are in the machine's byte order.
const (
	pageHeaderSize = 16 // id (8), flags (2), count (2), overflow (4)
	elementSize    = 16 // in a branch: offset (4), key size (4), child (8); in a leaf: flags, offset, key size, value size
	bucketSize     = 16 // root page (8), sequence (8); a small bucket has no root, and its page follows
	metaSize       = 64 // magic, version, page size, flags (4 each); root bucket; freelist, pages, transaction, checksum (8 each)

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketFlag   = 0x01
	// longFreelist in place of a count says that the list's first item is the count.
	longFreelist = 0xffff

	smallestPage = 1 << 10
	largestPage  = 1 << 16
)

func uint16At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint16(b[at:])) }
func uint32At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(b[at:])) }
func uint64At(b []byte, at uint64) uint64 { return binary.NativeEndian.Uint64(b[at:]) }

// boltFile is what can be read of a bbolt file.
type boltFile struct {
	// buckets has the keys and values in each bucket.
	buckets map[string][]Entry
	// written is set if anything has ever been committed.
	written bool
	// damage is the first thing that was found wrong, or nil.
	damage error
}

// pageReader reads a bbolt file, and goes on past damage to save what it can.
type pageReader struct {
	boltFile

	file     io.ReaderAt
	pageSize uint64
	seen     []bool // for each page of the file, whether it has been found in use or free
}

// fileMeta is one of the two pages at the start of the file, which commits write in turn.
type fileMeta struct{ pageSize, root, freelist, pages, transaction uint64 }

func readBoltFile(file io.ReaderAt, size int64) boltFile {
	r := &pageReader{boltFile: boltFile{buckets: map[string][]Entry{}}, file: file}
	meta := r.latestMeta()
	if meta == nil {
		return r.boltFile
	}
	r.pageSize, r.written = meta.pageSize, meta.transaction > 1
	r.seen = make([]bool, min(meta.pages, uint64(size)/meta.pageSize))
	if uint64(len(r.seen)) < meta.pages {
		r.failf("it is cut short")
	}
	r.walk(r.page(meta.root), func(flags uint64, name, value []byte) { r.readBucket(flags, string(name), value) })
	r.readFreelist(r.page(meta.freelist))
	if len(r.seen) > 2 && slices.Contains(r.seen[2:], false) {
		r.failf("a page is neither in use nor free")
	}
	return r.boltFile
}

func (r *pageReader) failf(format string, args ...any) {
	r.damage = cmp.Or(r.damage, fmt.Errorf(format, args...))
}

// latestMeta returns the newer of the meta pages that are sound, or nil. bbolt would fall back on the older one
// without a word, and so undo a commit that was acknowledged.
func (r *pageReader) latestMeta() *fileMeta {
	first := r.meta(0, 0)
	var second *fileMeta
	for size := uint64(smallestPage); second == nil && size <= largestPage; size *= 2 {
		second = r.meta(1, size)
	}
	switch {
	case first == nil && second == nil:
		r.failf("its header is unreadable")
		return nil
	case first == nil || second == nil:
		r.failf("one of its two headers is unreadable, so the last write may have been rolled back")
		return cmp.Or(first, second)
	case first.transaction > second.transaction:
		return first
	}
	return second
}

func (r *pageReader) meta(id, offset uint64) *fileMeta {
	page := make([]byte, pageHeaderSize+metaSize)
	if _, err := r.file.ReadAt(page, int64(offset)); err != nil {
		return nil
	}
	body, sum := page[pageHeaderSize:], fnv.New64a()
	sum.Write(body[:metaSize-8])
	meta := &fileMeta{uint32At(body, 8), uint64At(body, 16), uint64At(body, 32), uint64At(body, 40), uint64At(body, 48)}
	if sum.Sum64() != uint64At(body, metaSize-8) || meta.pageSize < smallestPage || offset != id*meta.pageSize {
		return nil
	}
	if uint64At(page, 0) != id || uint16At(page, 8) != metaPage {
		r.failf("page %d is malformed", id)
	}
	return meta
}

// account notes that a page is in use or free, and reports whether it exists and had not been found before.
func (r *pageReader) account(id uint64) bool {
	if id < 2 || id >= uint64(len(r.seen)) || r.seen[id] {
		r.failf("page %d is missing, or used twice", id)
		return false
	}
	r.seen[id] = true
	return true
}

// page returns a page together with those that it overflows into, or nil.
func (r *pageReader) page(id uint64) []byte {
	if !r.account(id) {
		return nil
	}
	page := make([]byte, r.pageSize)
	_, err := r.file.ReadAt(page, int64(id*r.pageSize))
	for next := id + 1; err == nil && next <= id+uint32At(page, 12) && r.account(next); next++ {
		page = append(page, make([]byte, r.pageSize)...)
		_, err = r.file.ReadAt(page[uint64(len(page))-r.pageSize:], int64(next*r.pageSize))
	}
	if err != nil {
		r.failf("page %d cannot be read: %w", id, err)
	} else if uint64At(page, 0) != id {
		r.failf("page %d is malformed", id)
	}
	return page
}

// walk visits the keys under a page, and returns the first.
func (r *pageReader) walk(page []byte, visit func(flags uint64, key, value []byte)) (first []byte) {
	size := uint64(len(page))
	if size < pageHeaderSize {
		r.failf("a page is cut short")
		return nil
	}
	kind, count := uint16At(page, 8), uint16At(page, 10)
	end := pageHeaderSize + count*elementSize // of what has been read; each key follows the value before it
	if kind != leafPage && (kind != branchPage || count == 0) || end > size {
		r.failf("page %d is malformed", uint64At(page, 0))
		return nil
	}
	for i := range count {
		at := pageHeaderSize + i*elementSize
		start, keySize, valueSize := at+uint32At(page, at), uint32At(page, at+4), uint64(0)
		if kind == leafPage {
			start, keySize, valueSize = at+uint32At(page, at+4), uint32At(page, at+8), uint32At(page, at+12)
		}
		if start != end || start+keySize+valueSize > size {
			r.failf("page %d is malformed", uint64At(page, 0))
		}
		end = start + keySize + valueSize
		var key, value []byte
		if end <= size {
			key, value = page[start:start+keySize], page[start+keySize:end]
		}
		if i == 0 {
			first = key
		}
		if kind == leafPage {
			visit(uint32At(page, at), key, value)
		} else if !bytes.Equal(key, r.walk(r.page(uint64At(page, at+8)), visit)) {
			r.failf("page %d misnames a child", uint64At(page, 0))
		}
	}
	return first
}

func (r *pageReader) readBucket(flags uint64, name string, header []byte) {
	if flags != bucketFlag || len(header) < bucketSize {
		r.failf("a bucket is malformed")
	}
	if len(header) < bucketSize {
		return
	}
	page := header[bucketSize:]
	if root := uint64At(header, 0); root != 0 {
		page = r.page(root)
	} else if len(page) >= pageHeaderSize && (uint64At(page, 0) != 0 || uint32At(page, 12) != 0) {
		r.failf("a bucket is malformed")
	}
	var entries []Entry
	r.walk(page, func(flags uint64, key, value []byte) {
		if flags != 0 || len(entries) > 0 && bytes.Compare(entries[len(entries)-1].Key, key) >= 0 {
			r.failf("a key is malformed, or out of order")
		}
		entries = append(entries, Entry{key, value})
	})
	r.buckets[name] = entries
}

func (r *pageReader) readFreelist(page []byte) {
	if page == nil {
		return
	}
	count, ids := uint16At(page, 10), page[pageHeaderSize:]
	if count == longFreelist {
		count, ids = uint64At(ids, 0), ids[8:]
	}
	if uint16At(page, 8) != freelistPage || count > uint64(len(ids))/8 {
		r.failf("its list of free pages is malformed")
		return
	}
	for i := range count {
		r.account(uint64At(ids, 8*i))
	}
}
