package access

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"caravan/api/wire"
	"caravan/model"
)

func TestARelayedCallerHasTheSameRights(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[ab_-]{1,2}`)
		caller := Caller{
			Role: model.Role(rapid.IntRange(1, 3).Draw(t, "role")), RawExec: rapid.Bool().Draw(t, "raw_exec"),
			Namespaces: rapid.SliceOfN(name, 0, 3).Draw(t, "namespaces"),
		}
		got, err := relayed(caller.Relay())
		if err != nil || got.Role != caller.Role || got.RawExec != caller.RawExec || !slices.Equal(got.Namespaces, caller.Namespaces) {
			t.Fatalf("%q was read as %+v, %v", caller.Relay(), got, err)
		}
		// This is how the first release reads the header.
		_, err = wire.Role(strings.TrimSuffix(caller.Relay(), rawExecMark)).Parse()
		if refused := err != nil; refused != caller.Scoped() {
			t.Fatalf("the first release reads %q with the error %v", caller.Relay(), err)
		}
		verb, namespace := Verb(rapid.IntRange(0, int(ManageSnapshots)).Draw(t, "verb")), name.Draw(t, "namespace")
		outside := caller.Scoped() && verb != ReadCluster && !slices.Contains(caller.Namespaces, namespace)
		if outside && (got.May(verb, namespace) || got.May(verb, Cluster)) {
			t.Fatalf("%+v may do verb %d in %q, or in the whole cluster", got, verb, namespace)
		}
	})
}
