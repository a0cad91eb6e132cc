package view

import (
	"fmt"
	"strings"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/screen"
	"caravan/model"
)

// Progress returns the end of a sentence that says how far a transfer has come. The transfer may be nil.
func Progress(transfer *model.Transfer) string {
	switch {
	case transfer == nil:
		return ""
	case transfer.Final:
		return " (the work stops, and the last changes follow)"
	default:
		return fmt.Sprintf(" (%s of %s)", screen.Bytes(transfer.Bytes), screen.Bytes(transfer.Total))
	}
}

// DataName describes some data, as in `volume "rows"` or `the sticky disk of db.main[0]`.
func DataName(d wire.Data) string {
	if d.Type == model.StickyDisk {
		return "the sticky disk of " + d.Name + InNamespace(d.Namespace)
	}
	return model.Storage{Kind: d.Type, Name: d.Name}.String() + InNamespace(d.Namespace)
}

// Stay is some data that a drain does not take off its node.
type Stay struct {
	wire.Data

	// Pinned names the allocs that run on it and cannot leave, since they have fixed data. It is empty if none runs.
	Pinned []string
}

// Staying picks, from the homes on one node, those that a drain leaves there.
func Staying(homes []wire.Data) (staying []Stay) {
	type slot struct{ namespace, name string }
	pinned := map[slot]bool{}
	for _, d := range homes {
		for _, user := range d.Users {
			key := slot{d.Namespace, user.Name}
			pinned[key] = pinned[key] || !d.Movable() && d.State == wire.DataInUse
		}
	}
	for _, d := range homes {
		stay := Stay{Data: d}
		for _, user := range d.Users {
			if d.State == wire.DataInUse && pinned[slot{d.Namespace, user.Name}] {
				stay.Pinned = append(stay.Pinned, user.Name)
			}
		}
		if stay.Pinned != nil || d.State != wire.DataInUse {
			staying = append(staying, stay)
		}
	}
	return staying
}

// String says what stays, and why.
func (s Stay) String() string {
	switch {
	case s.Pinned != nil:
		return DataName(s.Data) + ": " + strings.Join(s.Pinned, ", ") + " has fixed data, so it stops at the deadline and waits for this node"
	case len(s.Users) == 0:
		return DataName(s.Data) + ": no job has used it"
	case s.Users[0].Stopped:
		return DataName(s.Data) + ": its job " + s.Users[0].JobID + " is stopped"
	default:
		return DataName(s.Data) + ": " + s.Users[0].Name + " does not use it now"
	}
}
