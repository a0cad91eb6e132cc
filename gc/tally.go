package gc

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// A spell of deleting counts as a backlog once it has taken more files or more time than these. Deleting runs at
// low priority, so on a loaded node it is the time that tells.
const (
	routineFiles = 4000
	routineTime  = 200 * time.Millisecond
)

// Status is what the collector is doing and has done since the agent started.
type Status struct {
	// Backlog is how many folders and pieces of garbage are waiting to be deleted, or being deleted.
	Backlog int
	// Behind is since when there has been more than a routine amount of that; zero if there is not.
	Behind         time.Time
	FilesPerSecond float64 // of the present spell of deleting; zero when idle
	LastRun        time.Time
	LastReason     Reason
	Collected      int64
	FilesDeleted   int64
	BytesFreed     int64
	// Problems says what could not be deleted. It is tried again at each gc_interval.
	Problems []string
}

// tally keeps the status, and tells when the collector falls behind and catches up.
type tally struct {
	behind          func(since time.Time, backlog int)
	problemsChanged func()

	mu         sync.Mutex
	status     Status
	spellBegan time.Time // when the backlog last rose from nothing
	spellFiles int64
	overdue    *time.Timer
	problems   map[string]error
}

func (t *tally) begin(reason Reason) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.LastRun, t.status.LastReason = time.Now(), reason
	t.status.Backlog++
	if t.status.Backlog == 1 {
		t.spellBegan, t.spellFiles = t.status.LastRun, 0
		t.overdue = time.AfterFunc(routineTime, t.drag)
	}
}

// drag notes that the spell has gone on for long, unless it has ended since its timer fired.
func (t *tally) drag() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status.Backlog > 0 && time.Since(t.spellBegan) >= routineTime {
		t.setBehind(t.spellBegan)
	}
}

func (t *tally) deleted(files, bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.FilesDeleted += files
	t.status.BytesFreed += bytes
	t.spellFiles += files
	if t.spellFiles > routineFiles {
		t.setBehind(t.spellBegan)
	}
}

// heavy marks the spell as more than routine.
func (t *tally) heavy() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setBehind(t.spellBegan)
}

func (t *tally) end(what string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setProblem(what, err)
	if err == nil {
		t.status.Collected++
	}
	t.status.Backlog--
	if t.status.Backlog == 0 {
		t.overdue.Stop()
		t.setBehind(time.Time{})
	} else if !t.status.Behind.IsZero() {
		t.behind(t.status.Behind, t.status.Backlog)
	}
}

func (t *tally) setBehind(since time.Time) {
	if !since.Equal(t.status.Behind) {
		t.status.Behind = since
		t.behind(since, t.status.Backlog)
	}
}

// note records the outcome of something that is no part of the backlog.
func (t *tally) note(what string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setProblem(what, err)
}

func (t *tally) setProblem(what string, err error) {
	if t.problemsChanged != nil && (err != nil || t.problems[what] != nil) {
		t.problemsChanged()
	}
	delete(t.problems, what)
	if err != nil {
		t.problems[what] = err
	}
}

func (t *tally) failed(what string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problems[what] != nil
}

// forgive forgets the problems, so that what failed is tried again.
func (t *tally) forgive() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for what := range t.problems {
		t.setProblem(what, nil)
	}
}

// errors returns the problems of the things that the filter picks, in the order of their names.
func (t *tally) errors(picks func(what string) bool) []error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var errs []error
	for _, what := range slices.Sorted(maps.Keys(t.problems)) {
		if picks(what) {
			errs = append(errs, t.problems[what])
		}
	}
	return errs
}

func (t *tally) snapshot() Status {
	problems := t.errors(func(string) bool { return true })
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	if took := time.Since(t.spellBegan); status.Backlog > 0 && took > 0 {
		status.FilesPerSecond = float64(t.spellFiles) / took.Seconds()
	}
	for _, err := range problems {
		status.Problems = append(status.Problems, err.Error())
	}
	return status
}
