package store

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"caravan/model"
)

// A node's control is the one record to which any node writes different things. Say that node N is drained through A
// while its meta is set through B. Each writes the whole record, and one of the two wins everywhere: the other change
// is lost, though it was acknowledged.
//
// So the record has a version for each of its parts. A node that sees two such records meet, and finds a newer part
// in the loser, writes the two combined. Several nodes may do so at once. They all write the same, so it ends there.

// removedKeys is how many removed keys of the meta keep a version of their own.
const removedKeys = 256

type partVersions map[model.ControlPart]model.PartVersion

func (v partVersions) of(part model.ControlPart) model.PartVersion {
	if version, listed := v[part]; listed {
		return version
	}
	return v[model.OtherParts]
}

// versionsOf returns the versions of a control's parts. The first release writes none, and so changes every part.
func versionsOf(control *model.NodeControl, r *Record) partVersions {
	if len(control.Versions) == 0 {
		return partVersions{model.OtherParts: {Rank: r.Rank, Index: r.Dot.Index}}
	}
	return control.Versions
}

// PutControl is PutAsked for a node's control. The parts that a person has set count as written even if they are as
// they were: this node may have yet to hear of an earlier write to them, which must not win.
func (tx *Tx) PutControl(control *model.NodeControl, set ...model.ControlPart) {
	rank := uint64(tx.store.nextIndex())
	tx.versionParts(control, rank, set)
	tx.record(control, rank, false)
}

// versionParts gives a new version to the parts that are set, and to those that differ from the stored ones.
func (tx *Tx) versionParts(control *model.NodeControl, rank uint64, set []model.ControlPart) {
	s, key := tx.store, keyOf(control)
	before, versions := new(model.NodeControl), partVersions{model.OtherParts: {}}
	if stored := as[model.NodeControl](s.values[key]); stored != nil {
		before, versions = stored, maps.Clone(versionsOf(stored, s.replica.records[key]))
	}
	index := s.nextIndex()
	for _, part := range slices.Concat(set, partsOf(before, control)) {
		if slices.Contains(set, part) || !samePart(part, before, control) {
			versions[part] = model.PartVersion{Rank: max(rank, versions.of(part).Rank), Index: index}
		}
	}
	var removed []model.ControlPart
	for part := range versions {
		name, isMeta := strings.CutPrefix(string(part), model.MetaPartPrefix)
		if _, present := control.Meta[name]; isMeta && !present {
			removed = append(removed, part)
		}
	}
	slices.SortFunc(removed, func(a, b model.ControlPart) int { return versions[b].Compare(versions[a]) })
	for _, part := range removed[min(len(removed), removedKeys):] {
		// The key must still beat its old value, which a node that has long been away may hold.
		if versions[part].Compare(versions[model.OtherParts]) > 0 {
			versions[model.OtherParts] = versions[part]
		}
		delete(versions, part)
	}
	control.Versions = versions
}

// partsOf lists the parts that either of two controls has a value or a version for. Some come more than once.
func partsOf(a, b *model.NodeControl) []model.ControlPart {
	parts := []model.ControlPart{model.OtherParts, model.DrainPart, model.ForgottenPart}
	for _, control := range []*model.NodeControl{a, b} {
		parts = slices.AppendSeq(parts, maps.Keys(control.Versions))
		for key := range control.Meta {
			parts = append(parts, model.MetaPart(key))
		}
	}
	return parts
}

// copyPart makes one part of a control as it is in another. The control's Meta must be its own.
func copyPart(part model.ControlPart, to, from *model.NodeControl) {
	key, isMeta := strings.CutPrefix(string(part), model.MetaPartPrefix)
	value, present := from.Meta[key]
	switch {
	case part == model.DrainPart:
		to.Ineligible, to.Drain, to.LastDrain = from.Ineligible, from.Drain, from.LastDrain
	case part == model.ForgottenPart:
		to.Forgotten = from.Forgotten
	case isMeta && present:
		to.Meta[key] = value
	case isMeta:
		delete(to.Meta, key)
	}
}

func samePart(part model.ControlPart, a, b *model.NodeControl) bool {
	ofA, ofB := &model.NodeControl{Meta: map[string]*string{}}, &model.NodeControl{Meta: map[string]*string{}}
	copyPart(part, ofA, a)
	copyPart(part, ofB, b)
	return reflect.DeepEqual(ofA, ofB)
}

// combineControls takes in a peer's record of a node's control, and reports true, if neither that nor the stored one
// has the latest of every part.
func (s *Store) combineControls(in decoded) bool {
	held := decoded{record: s.replica.records[in.record.Key], value: s.values[in.record.Key]}
	if as[model.NodeControl](in.value) == nil || held.value == nil {
		return false
	}
	winner, loser := held, in
	if s.replica.news(in.record) {
		winner, loser = in, held
	}
	combined := combine(winner, loser)
	if combined == nil {
		return false
	}
	// The winner is never shown alone, or watchers would see the loser's change undone and made again.
	s.replica.set(winner.record)
	s.view.index = max(s.view.index, in.record.Dot.Index)
	tx := &Tx{View: s.view, store: s}
	tx.record(combined, loser.record.Rank, false)
	tx.commit()
	return true
}

// combine returns the winner with each part that is newer in the loser, or nil if there is none.
func combine(winner, loser decoded) *model.NodeControl {
	won, lost := as[model.NodeControl](winner.value), as[model.NodeControl](loser.value)
	ours, theirs := versionsOf(won, winner.record), versionsOf(lost, loser.record)
	combined, changed := *won, false
	combined.Meta, combined.Versions = map[string]*string{}, partVersions{}
	maps.Copy(combined.Meta, won.Meta)
	for _, part := range partsOf(won, lost) {
		version := ours.of(part)
		if theirs.of(part).Compare(version) > 0 {
			version, changed = theirs.of(part), true
			copyPart(part, &combined, lost)
		}
		// OtherParts comes first.
		if part == model.OtherParts || version != combined.Versions[model.OtherParts] {
			combined.Versions[part] = version
		}
	}
	if !changed {
		return nil
	}
	return &combined
}
