package chaos

import (
	"fmt"
	"slices"
	"strconv"
)

// The services that hold data. Each of their tasks runs a [Writer], and its slot is the name of its index.
const (
	// OnStickyDisks has StickyDisks allocs, each with a disk of its own.
	OnStickyDisks = "queue"
	// OnVolume has one alloc, on a volume that Caravan made.
	OnVolume = "store"
)

// StickyDisks is the count of OnStickyDisks.
const StickyDisks = 2

// Stateful returns the count of each service that holds data.
func Stateful() map[string]int { return map[string]int{OnStickyDisks: StickyDisks, OnVolume: 1} }

// Writer returns the script of a task that appends numbered records to a file in a folder, and notes each once it is
// synced. The text of every note is how many records it knows to be there, and it counts them anew for each one, so
// a loss under a running task shows too.
//
// Its ballast gives a move something to copy; with that damaged, it counts no records. Like a database, it takes a
// moment to stop and writes as it does so, which a move that sends its last changes too early would miss.
func Writer(folder string) string {
	return `dir=` + folder + `
count() { awk '$1 != NR { exit } { n = NR } END { print n + 0 }' $dir/records; }
append() { next=$(count) && next=$((next + 1)) && echo $next >> $dir/records && sync $dir/records && n=$next && note wrote; }
touch $dir/records; n=$(count)
if [ "$n" = 0 ]; then seq 500000 > $dir/ballast; sync $dir/ballast $dir; fi
seq 500000 | cmp -s - $dir/ballast; [ $? != 1 ] || n=0
[ -n "$n" ] || exit 1
` + Prelude("$NOMAD_ALLOC_NAME", "$n") + `
trap '/bin/sleep 0.2; append; note stop; exit' INT TERM
sleep 7200 &
while :; do append; /bin/sleep 0.4; done`
}

// auditRecords checks that each index finds every record that it has acknowledged, whenever it starts or writes.
func auditRecords(history []Event) *Violation {
	acknowledged := map[string]int{}
	for _, e := range history {
		if Stateful()[e.Job] == 0 || e.Kind != Start && e.Kind != Wrote {
			continue
		}
		records, err := strconv.Atoi(e.Text)
		switch had := acknowledged[e.Slot]; {
		case err != nil:
			return &Violation{e, "a task could not count its records"}
		case e.Kind == Start && records < had:
			return &Violation{e, fmt.Sprintf("an index started without all of the %d records that it had acknowledged", had)}
		case e.Kind == Wrote && records <= had:
			return &Violation{e, fmt.Sprintf("a running task has lost some of the %d records that it had acknowledged", had)}
		case e.Kind == Wrote:
			acknowledged[e.Slot] = records
		}
	}
	return nil
}

// auditWriters checks that no index with data ever has two tasks at once.
func auditWriters(history []Event) *Violation {
	var tasks Tasks
	for _, e := range history {
		if Stateful()[e.Job] > 0 && slices.ContainsFunc(tasks, func(t Event) bool { return t.Slot == e.Slot && t.Alloc != e.Alloc }) {
			return &Violation{e, "an index has two writers"}
		}
		tasks = tasks.after(e)
	}
	return nil
}
