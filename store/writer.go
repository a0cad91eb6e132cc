package store

import (
	"crypto/rand"
	"encoding/binary"
)

// Every writer stays in every vector for ever, so a node goes on under the same name after a restart, if that is safe.
// It is not safe if the node has lost one of its own writes:
//
//  1. Writer W creates a record at index 5 and sends it to a peer. The agent crashes before the record is on its own
//     disk, or its data folder is later put back from a backup.
//  2. It starts as W again, and writes something at index 6. Its vector now covers index 5, and it does not hold the
//     record: so it tells every peer that the record was deleted.
//
// The state on disk cannot show that this has happened, since a backup looks as whole as the original. So the latest
// write is also noted in a place that no backup includes, before any peer can see it.

// WriteMark holds the name of a node's latest write. It outlives the agent, may be lost at any time, and must never go
// back to an earlier value.
type WriteMark interface {
	// Latest returns what was last set, or zero.
	Latest() Dot
	Set(latest Dot)
}

// chooseWriter returns the writer from before the restart if the state holds all that it wrote, and otherwise a new one.
func chooseWriter(mark WriteMark, stored Vector) Writer {
	if mark != nil {
		if latest := mark.Latest(); latest.Index != 0 && stored[latest.Writer] == latest.Index {
			return latest.Writer
		}
	}
	var name [8]byte
	rand.Read(name[:])
	return Writer(binary.BigEndian.Uint64(name[:]))
}
