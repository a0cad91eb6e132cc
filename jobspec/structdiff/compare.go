// Package structdiff compares structs of Nomad's API by reflection, into the tree that its clients print.
package structdiff

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// The types of change.
const (
	None    = "None"
	Added   = "Added"
	Deleted = "Deleted"
	Edited  = "Edited"
)

// Compare returns what differs between two structs, of which either may be nil, apart from the skipped fields.
// A nested object that has changed also lists its unchanged fields, as context.
func Compare[T any](before, after *T, skip ...string) *api.ObjectDiff {
	diff := compare("", flatten(reflect.ValueOf(before), skip...), flatten(reflect.ValueOf(after), skip...))
	diff.Fields = slices.DeleteFunc(diff.Fields, func(f *api.FieldDiff) bool { return f.Type == None })
	return diff
}

// Containing returns the type of change of a whole, given that of one more of its parts.
func Containing(whole, part string) string {
	if whole == None && part != None {
		return Edited
	}
	return whole
}

// Pairs yields the elements of two lists by name, in the order of names. One that a list lacks is nil.
func Pairs[T any](before, after []*T, name func(*T) string) iter.Seq2[*T, *T] {
	old, updated := map[string]*T{}, map[string]*T{}
	for _, element := range before {
		old[name(element)] = element
	}
	for _, element := range after {
		updated[name(element)] = element
	}
	return func(yield func(*T, *T) bool) {
		for _, key := range keysOf(old, updated) {
			if !yield(old[key], updated[key]) {
				return
			}
		}
	}
}

func compare(name string, before, after *object) *api.ObjectDiff {
	diff := &api.ObjectDiff{Name: name, Type: presence(before != nil, after != nil)}
	before, after = cmp.Or(before, &object{}), cmp.Or(after, &object{})
	for _, key := range keysOf(before.fields, after.fields) {
		field := compareField(key, before.fields[key], after.fields[key])
		diff.Fields = append(diff.Fields, field)
		diff.Type = Containing(diff.Type, field.Type)
	}
	for _, key := range keysOf(before.sets, after.sets) {
		diff.Objects = append(diff.Objects, compareSets(key, before.sets[key], after.sets[key]))
	}
	for _, key := range keysOf(before.children, after.children) {
		diff.Objects = append(diff.Objects, compareLists(key, before.children[key], after.children[key])...)
	}
	diff.Objects = slices.DeleteFunc(diff.Objects, func(o *api.ObjectDiff) bool { return o.Type == None })
	if len(diff.Objects) > 0 {
		diff.Type = Containing(diff.Type, Edited)
	}
	return diff
}

func compareField(name, before, after string) *api.FieldDiff {
	field := &api.FieldDiff{Name: name, Old: before, New: after, Type: presence(before != "", after != "")}
	if before != after {
		field.Type = Containing(field.Type, Edited)
	}
	return field
}

// compareSets compares lists of words, such as tags, whose order does not matter.
func compareSets(name string, before, after map[string]string) *api.ObjectDiff {
	diff := compare(name, &object{fields: before}, &object{fields: after})
	for _, field := range diff.Fields {
		field.Name = name
	}
	diff.Type = Containing(presence(len(before) > 0, len(after) > 0), diff.Type)
	return diff
}

// compareLists sets aside the blocks that both lists have, and pairs up the rest by identity.
func compareLists(name string, before, after []*object) []*api.ObjectDiff {
	before, after = without(before, after), without(after, before)
	waiting := map[string][]*object{}
	for _, old := range before {
		waiting[old.identity()] = append(waiting[old.identity()], old)
	}
	var diffs []*api.ObjectDiff
	for _, updated := range after {
		var old *object
		if queue := waiting[updated.identity()]; len(queue) > 0 {
			old, waiting[updated.identity()] = queue[0], queue[1:]
		}
		diffs = append(diffs, compare(name, old, updated))
	}
	for _, identity := range slices.Sorted(maps.Keys(waiting)) {
		for _, old := range waiting[identity] {
			diffs = append(diffs, compare(name, old, nil))
		}
	}
	return diffs
}

// without returns a list less one equal block for each of the others.
func without(list, others []*object) []*object {
	counts := map[string]int{}
	for _, other := range others {
		counts[other.String()]++
	}
	return slices.DeleteFunc(slices.Clone(list), func(o *object) bool {
		content := o.String()
		counts[content]--
		return counts[content] >= 0
	})
}

func presence(before, after bool) string {
	switch {
	case after && !before:
		return Added
	case before && !after:
		return Deleted
	}
	return None
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
