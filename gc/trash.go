package gc

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"caravan/internal/bell"
)

// turn is how long deleting stands aside for a start, and then goes on before it does so again.
// So a stream of starts halves its pace at worst.
const turn = 10 * time.Millisecond

// trash deletes folders in the background.
type trash struct {
	dir   string
	tally *tally
	// work is rung when there is something for another worker to do.
	work      bell.Bell
	lastStart atomic.Pointer[time.Time]

	mu      sync.Mutex
	queue   []*deletion
	pending map[string]*deletion // queued or under way, by the folder's name
	workers int
}

type deletion struct {
	path string
	keep string // the one entry that stays, and the folder with it; or empty
	done chan struct{}
	err  error // set before done is closed
}

// discard moves a folder into the trash, and has it deleted. If it cannot be moved, as when the trash
// folder would have to grow on a full disk, it is deleted where it is. One with a file to keep is only emptied.
func (t *trash) discard(path, keep string, reason Reason) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name := filepath.Base(path)
	if t.pending[name] != nil {
		return
	}
	if moved := filepath.Join(t.dir, name); keep == "" && os.Rename(path, moved) == nil {
		path = moved
	}
	t.enqueue(path, keep, reason)
}

// resume has all that is in the trash deleted, such as what a crash left there.
func (t *trash) resume() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	names, err := listFolder(t.dir)
	for _, name := range names {
		if t.pending[name] == nil {
			t.enqueue(filepath.Join(t.dir, name), "", Leftover)
		}
	}
	_ = os.Mkdir(t.dir, 0o700) // if that fails, folders are deleted where they are
	return err
}

func (t *trash) enqueue(path, keep string, reason Reason) {
	d := &deletion{path: path, keep: keep, done: make(chan struct{})}
	t.queue = append(t.queue, d)
	t.pending[filepath.Base(path)] = d
	t.tally.begin(reason)
	t.work.Ring()
}

// deletions returns those that have not ended, by the folder's name.
func (t *trash) deletions() map[string]*deletion {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.pending)
}

// hire reports whether another worker is called for. If so, the caller must run drain.
func (t *trash) hire(most int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.workers >= min(most, len(t.pending)) {
		return false
	}
	t.workers++
	return true
}

// drain deletes until the queue is empty.
func (t *trash) drain(ctx context.Context) {
	resumed := time.Now()
	removed := func(bytes int64) error {
		t.tally.deleted(1, bytes)
		if start := t.lastStart.Load(); start != nil && time.Since(resumed) >= turn && time.Since(*start) < turn {
			time.Sleep(turn)
			resumed = time.Now()
		}
		return ctx.Err()
	}
	for d := t.next(); d != nil; d = t.next() {
		d.err = ctx.Err()
		if d.err == nil {
			d.err = d.carryOut(removed)
		}
		t.finish(d)
	}
}

func (d *deletion) carryOut(removed func(bytes int64) error) error {
	if d.keep == "" {
		return removeTree(d.path, removed)
	}
	names, err := listFolder(d.path)
	for _, name := range names {
		if name != d.keep {
			err = errors.Join(err, removeTree(filepath.Join(d.path, name), removed))
		}
	}
	return err
}

// next returns the next deletion, or dismisses the worker.
func (t *trash) next() *deletion {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.queue) == 0 {
		t.workers--
		return nil
	}
	d := t.queue[0]
	t.queue = t.queue[1:]
	return d
}

func (t *trash) finish(d *deletion) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.pending, filepath.Base(d.path))
	t.tally.end(d.path, d.err)
	close(d.done)
}

// listFolder returns the names in a folder, in order. One that does not exist yet has none.
func listFolder(dir string) ([]string, error) {
	folder, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	return names, err
}
