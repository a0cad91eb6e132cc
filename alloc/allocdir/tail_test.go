package allocdir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"caravan/drivers/logs"
	"caravan/model"
)

func TestLogSpans(t *testing.T) {
	tree := NewTree(t.TempDir())
	rapid.Check(t, func(r *rapid.T) {
		d := newDir(t, tree)
		d.put(t, "alloc/logs/web.stderr.9", "another stream")
		d.put(t, "alloc/logs/web.stdout.1.stdout.9", "another task")
		files := rapid.SliceOfN(rapid.StringMatching("[a-z]{0,5}"), 0, 4).Draw(r, "files")
		for i, content := range files {
			d.put(t, fmt.Sprint("alloc/logs/web.stdout.", 8+i), content) // across 9 and 10
		}
		all := strings.Join(files, "")
		span := Span{Offset: rapid.Int64Range(0, 22).Draw(r, "offset"), FromEnd: rapid.Bool().Draw(r, "from the end")}
		from := min(int(span.Offset), len(all))
		if span.FromEnd {
			from = len(all) - from
		}

		tail, err := d.Logs(t.Context(), "web", logs.Stdout, span)
		must(t, err)
		defer tail.Close()
		if got, err := io.ReadAll(tail); err != nil || string(got) != all[from:] {
			r.Fatalf("got %q, %v, want %q", got, err, all[from:])
		}
	})
}

// expectNext reads in the background what write then supplies.
func expectNext(t *testing.T, tail *Tail, want string, write func()) {
	t.Helper()
	got, done := make([]byte, len(want)), make(chan error)
	go func() {
		_, err := io.ReadFull(tail, got)
		done <- err
	}()
	write()
	must(t, <-done)
	equal(t, "read", string(got), want)
}

func TestFollowFromBeforeTheAllocToItsEnd(t *testing.T) {
	tree := NewTree(t.TempDir())
	d, done := tree.Dir("id"), make(chan struct{})
	tail, err := d.Logs(t.Context(), "web", logs.Stdout, Span{Follow: true, Done: done})
	must(t, err)

	expectNext(t, tail, "one", func() {
		_, err := d.Make(plainTasks())
		must(t, err)
		d.put(t, "alloc/logs/web.stdout.0", "one")
	})
	expectNext(t, tail, "twothree", func() {
		d.put(t, "alloc/logs/web.stdout.0", "two")
		d.put(t, "alloc/logs/web.stdout.1", "three")
		must(t, os.Remove(d.at("alloc/logs/web.stdout.0")))
	})
	name, offset := tail.Position()
	equal(t, "position", fmt.Sprint(name, " ", offset), "alloc/logs/web.stdout.1 5")

	d.put(t, "alloc/logs/web.stdout.3", "last")
	close(done)
	rest, err := io.ReadAll(tail)
	must(t, errors.Join(err, tail.Close()))
	equal(t, "the rest", string(rest), "last")
	equal(t, "inotify is closed", tree.watcher.inotify == nil, true)
}

func TestManyFollowersOfAFile(t *testing.T) {
	d := newDir(t, NewTree(t.TempDir()))
	d.put(t, "web/local/out", "long ago")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	// There are more of them than the inotify instances that a user may have by default.
	const followers = 200
	tails := make([]*Tail, followers)
	for i := range tails {
		var err error
		tails[i], err = d.Tail(ctx, "/web/local/out", Span{Follow: true, FromEnd: true, Offset: 3})
		must(t, err)
		defer tails[i].Close()
		expectNext(t, tails[i], "ago", func() {})
	}
	expectNext(t, tails[0], "anew", func() { must(t, os.WriteFile(d.at("web/local/out"), []byte("anew"), 0o644)) })

	cancel()
	if _, err := tails[0].Read(make([]byte, 1)); !errors.Is(err, context.Canceled) {
		t.Errorf("reading after the end of the context: %v", err)
	}
}

func TestLogsRefuseBadRequestsAndPlantedLinks(t *testing.T) {
	d := newDir(t, NewTree(t.TempDir()))
	_, err := d.Logs(t.Context(), "web", "stdin", Span{})
	expectFault(t, "a stream", err, model.Invalid)
	_, err = d.Logs(t.Context(), "web", logs.Stdout, Span{Offset: -1})
	expectFault(t, "an offset", err, model.Invalid)

	d.put(t, "web/secrets/key", "secret")
	must(t, os.Link(d.at("web/secrets/key"), d.at("alloc/logs/web.stdout.0")))
	_, err = d.Logs(t.Context(), "web", logs.Stdout, Span{})
	expectFault(t, "a linked secret", err, model.Forbidden)
}
