// Package chaos judges what a cluster really did under faults.
//
// Tasks, and the test that torments their cluster, append to one [Journal], whose order is therefore the order in
// which things happened. [Audit] holds that history against Caravan's guarantees, and believes nothing that an
// agent says. The run itself is this package's TestChaos:
//
//	go test ./e2e/chaos -v -timeout 0 -chaos 20m
package chaos

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// Kind is what an event is about.
type Kind string

// What tasks write.
const (
	Start Kind = "start"
	Stop  Kind = "stop"  // it was told to stop
	Done  Kind = "done"  // it finished its work
	Wrote Kind = "wrote" // it has synced a record
)

// What the test writes.
const (
	// Hiccup is a disturbance that must have no effect, such as a restart of an agent.
	Hiccup Kind = "hiccup"
	// PluginKill may lose the exit status of batch work, but must not affect services.
	PluginKill Kind = "plugin"
	// Fault begins something that may make nodes unreachable, and Mend ends it.
	Fault Kind = "fault"
	Mend  Kind = "mend"
	// Drain says that a node is asked to give up its work.
	Drain Kind = "drain"
	// Off says that all of a node's tasks have just died.
	Off Kind = "off"
	// Outvoted says that a node is cut off from the majority, until the next Mend.
	Outvoted Kind = "outvoted"
	// Calm says that the cluster has been seen to converge. It ends a round.
	Calm Kind = "calm"
	// Remark is for the reader alone.
	Remark Kind = "remark"
)

// Event is a line of the journal.
type Event struct {
	At   time.Time
	Kind Kind
	Node string
	// Job, Alloc and Slot are set by tasks. A slot names a piece of batch work or an index with data, or is "-".
	Job, Alloc, Slot string
	Text             string
}

// String returns the event as a line of a history.
func (e Event) String() string {
	if e.Alloc != "" {
		e.Text = fmt.Sprintf("%s %.8s %s %s", e.Job, e.Alloc, e.Slot, e.Text)
	}
	return fmt.Sprintf("%s %-8s %-2s %s", e.At.Format("15:04:05.00"), e.Kind, e.Node, e.Text)
}

// Prelude returns the start of a task's script, which defines `note KIND`, notes the start, and will note a stop.
// It is given shell words for the slot and a text. It forks nothing, so no signal can spoil a line.
func Prelude(slot, text string) string {
	return `note() { read now _ < /proc/uptime; echo "$now $1 $NODE $NOMAD_JOB_ID $NOMAD_ALLOC_ID ` + slot + ` ` + text +
		`" >> $OUT/journal; }; trap 'note stop; exit' INT TERM; note start; `
}

// Journal is a file of events.
type Journal struct {
	path string
	boot time.Time // lines count seconds from here
}

// OpenJournal returns the journal in the folder that tasks know as $OUT.
func OpenJournal(out string) (*Journal, error) {
	text, err := os.ReadFile("/proc/uptime")
	if err != nil {
		return nil, err
	}
	seconds, _, _ := strings.Cut(string(text), " ")
	uptime, err := time.ParseDuration(seconds + "s")
	return &Journal{out + "/journal", time.Now().Add(-uptime)}, err
}

// Note appends one of the test's own events. The node may be "-".
func (j *Journal) Note(kind Kind, node, text string) error {
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%.2f %s %s %s\n", time.Since(j.boot).Seconds(), kind, node, strings.Join(strings.Fields(text), " "))
	return errors.Join(err, file.Close())
}

// Read returns every event so far.
func (j *Journal) Read() ([]Event, error) {
	text, err := os.ReadFile(j.path)
	if err != nil {
		return nil, err
	}
	return parse(string(text), j.boot)
}

func parse(text string, boot time.Time) (events []Event, err error) {
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		words := strings.Fields(line)
		if len(words) < 3 {
			return nil, fmt.Errorf("the journal's line %q is too short", line)
		}
		uptime, err := time.ParseDuration(words[0] + "s")
		if err != nil {
			return nil, fmt.Errorf("the journal's line %q: %w", line, err)
		}
		e, rest := Event{At: boot.Add(uptime), Kind: Kind(words[1]), Node: words[2]}, words[3:]
		if (e.Kind == Start || e.Kind == Stop || e.Kind == Done || e.Kind == Wrote) && len(rest) >= 3 {
			e.Job, e.Alloc, e.Slot, rest = rest[0], rest[1], rest[2], rest[3:]
		}
		e.Text = strings.Join(rest, " ")
		events = append(events, e)
	}
	return events, nil
}
