package transfer

import (
	"github.com/zeebo/xxh3"

	"caravan/storage/internal/files"
)

// The messages of a round, in gob. The sender sends a greeting; entries, up to one of opEnd; the patches of each
// regular file, in the order of the entries; and Stats. The receiver sends blockHashes, up to one that is empty.

// protocolVersion changes when a node could misread a peer of the version before.
const protocolVersion = 1

const (
	// blockSize is the unit of comparison. A smaller one sends less around each changed page of a database, and more
	// hashes: at 16 KiB they come to about 0.1% of the file.
	blockSize = 16 << 10
	// readSize is how much is read or written at once. It is a multiple of blockSize.
	readSize = 256 << 10
)

type greeting struct {
	Version int
	// Seed is new in each round, so that no two blocks have the same hash every time.
	Seed uint64
	// Whole is Tree.Whole. Without it the receiver's top folder keeps its own metadata.
	Whole bool
}

type op uint8

const (
	opPut    op = iota + 1 // Path is a file of any type with this Metadata. A folder comes before its entries.
	opLink                 // Path is another name of the file at LinkTo.
	opRemove               // Path is gone.
	opPrune                // The folder at Path holds nothing but Keep.
	opEnd                  // The list is complete.
)

// entry is one line of the sender's list.
type entry struct {
	Op       op
	Path     string
	Metadata files.Metadata
	Source   files.ID // the file's identity on the sender
	Links    uint32   // how many names it has there
	LinkTo   string
	Keep     []string
}

// blockHashes describes a stretch of the receiver's copy of a file that has no hole in it.
type blockHashes struct {
	File           int // counts the regular files of the list from 0
	Offset, Length int64
	Hashes         []xxh3.Uint128 // one for each block; see blockEnd
}

// blockEnd returns the end of the block that begins at offset, in data that goes on until limit. Blocks end at
// multiples of blockSize and at holes, so two files with the same holes have the same blocks.
func blockEnd(offset, limit int64) int64 { return min(offset-offset%blockSize+blockSize, limit) }

type patchKind uint8

const (
	patchData     patchKind = iota + 1 // Length bytes follow the message, to be written at Offset.
	patchHole                          // Length bytes at Offset are a hole.
	patchProgress                      // The file has been compared up to Offset.
	patchEnd                           // The file is done.
)

// patch is one change to the contents of a file.
type patch struct {
	Kind           patchKind
	Offset, Length int64
}
