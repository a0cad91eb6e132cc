package transfer

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/bubble"
	"caravan/internal/rig"
	"caravan/storage/internal/files"
	"caravan/storage/internal/treetest"
)

// wantFailure runs a round in which both sides must give the cause.
func (p *pair) wantFailure(tree Tree, cause string) {
	p.tb.Helper()
	_, sendErr, receiveErr := p.try(p.tb.Context(), tree, p.sender.Send)
	for _, err := range []error{sendErr, receiveErr} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			p.tb.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}

func TestFullDiskThenResume(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		tree, dir := Tree{Root: t.TempDir()}, treetest.MountTmpfs(t, t.TempDir(), "2m")
		treetest.Write(t, tree.Root+"/db", strings.Repeat("x", 16<<20))
		p, start := newPair(t, dir), time.Now()
		p.wantFailure(tree, "write db: no space left")
		if p.near.written > 8<<20 || time.Since(start) > 0 {
			t.Errorf("the sender went on for %d bytes and %v", p.near.written, time.Since(start))
		}
		p.wantFailure(tree, "start a new transfer")

		must(t, unix.Mount("", dir, "", unix.MS_REMOUNT, "size=32m"))
		wantStats(t, newPair(t, dir).round(tree), Stats{Files: 1, Bytes: 16 << 20, Sent: 14 << 20})
		treetest.Same(t, tree.Root, dir)
	})
}

func TestResumeTrustsNoMetadata(t *testing.T) {
	tree, dir := Tree{Root: t.TempDir()}, t.TempDir()
	treetest.Write(t, tree.Root+"/db", strings.Repeat("x", 1<<20))
	newPair(t, dir).round(tree)
	// After a power cut a file may have its size and time, but not its contents.
	info, err := os.Stat(dir + "/db")
	must(t, err)
	writeAt(t, dir+"/db", 500_000, "\x00")
	must(t, os.Chtimes(dir+"/db", time.Time{}, info.ModTime()))
	wantStats(t, newPair(t, dir).round(tree), Stats{Files: 1, Bytes: 1 << 20, Sent: blockSize})
	treetest.Same(t, tree.Root, dir)
}

func TestCancelWhileThePeerIsSilent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, sendErr := newPair(t, "").sender.Send(ctx, Tree{Root: t.TempDir()})
		_, receiveErr := newPair(t, t.TempDir()).receiver.Receive(ctx, nil)
		if !errors.Is(sendErr, context.DeadlineExceeded) || !errors.Is(receiveErr, context.DeadlineExceeded) {
			t.Errorf("got %v and %v", sendErr, receiveErr)
		}
	})
}

func TestAFailureDoesNotWaitForeverOnASilentPeer(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		_, err := newPair(t, "").sender.Send(t.Context(), Tree{Root: t.TempDir() + "/missing"})
		if !errors.Is(err, os.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAMissingRootEmptiesNothing(t *testing.T) {
	dir := t.TempDir()
	treetest.Write(t, dir+"/db", "rows")
	newPair(t, dir).wantFailure(Tree{Root: t.TempDir() + "/missing"}, "missing: no such file")
	_, err := os.Stat(dir + "/db")
	must(t, err)
}

func TestAnOwnerThatCannotBeKeptIsAnError(t *testing.T) {
	rig.NeedRoot(t)
	root, err := os.MkdirTemp("", "owner")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(root) })
	treetest.Write(t, root+"/db", "rows")
	must(t, errors.Join(os.Chmod(root, 0o755), os.Chown(root+"/db", 999, 999)))
	newPair(t, treetest.WithoutRoot(t)).wantFailure(Tree{Root: root}, "set owner 999:999 of db")
}

func TestMountsAreRefused(t *testing.T) {
	mounted := t.TempDir()
	treetest.Write(t, treetest.MountTmpfs(t, mounted+"/data/nfs", "1m")+"/theirs", "kept")
	newPair(t, t.TempDir()).wantFailure(Tree{Root: mounted}, "data/nfs: something is mounted")
	newPair(t, mounted).wantFailure(Tree{Root: t.TempDir()}, "data/nfs: something is mounted")
	_, err := os.Stat(mounted + "/data/nfs/theirs")
	must(t, err)
}

func TestLinksDoNotLeadOutside(t *testing.T) {
	outside := t.TempDir()
	treetest.Write(t, outside+"/db", "secret")
	tree := Tree{Root: t.TempDir()}
	treetest.Write(t, tree.Root+"/a", strings.Repeat("x", 4<<20))
	treetest.Write(t, tree.Root+"/data/db", "public")

	t.Run("in a stale copy", func(t *testing.T) {
		dir := t.TempDir()
		must(t, errors.Join(os.Symlink(outside, dir+"/data"), os.Link(outside+"/db", dir+"/a")))
		before := treetest.Describe(t, outside)
		newPair(t, dir).round(tree)
		treetest.Same(t, tree.Root, dir)
		if after := treetest.Describe(t, outside); !maps.Equal(before, after) {
			t.Errorf("outside was %v, and is %v", before, after)
		}
	})
	t.Run("planted after the list was made", func(t *testing.T) {
		dir := t.TempDir()
		p := newPair(t, dir)
		// While this runs the sender is held up in the first file.
		p.progress = func(int64) {
			if os.Rename(tree.Root+"/data", tree.Root+"/moved") == nil {
				must(t, os.Symlink(outside, tree.Root+"/data"))
			}
		}
		wantStats(t, p.round(tree), Stats{Files: 2, Bytes: 4<<20 + 6, Sent: 4 << 20, Changed: 1})
		p.round(tree)
		treetest.Same(t, tree.Root, dir)
	})
	t.Run("in place of a listed folder", func(t *testing.T) {
		must(t, os.Symlink(outside, tree.Root+"/local"))
		newPair(t, t.TempDir()).wantFailure(Tree{Root: tree.Root, Only: []string{"local"}}, "local is not a folder")
	})
}

func TestBadMessagesAreRefused(t *testing.T) {
	hello := greeting{Version: protocolVersion}
	file := files.Metadata{Type: files.Regular}
	for cause, messages := range map[string][]any{
		"upgrade the older node": {greeting{Version: protocolVersion + 1}},
		"not a plain path":       {hello, entry{Op: opRemove, Path: "../other"}},
		"invalid patch":          {hello, entry{Op: opPut, Path: "a", Metadata: file}, entry{Op: opEnd}, patch{patchData, 0, 1 << 40}},
		"too early":              {hello},
	} {
		t.Run(cause, func(t *testing.T) {
			p := newPair(t, t.TempDir()+"/copy")
			_, _, err := p.try(t.Context(), Tree{}, func(ctx context.Context, _ Tree) (Stats, error) {
				return Stats{}, exchange(ctx, p.near, maxFrame, func(_ context.Context, w *wire) error {
					for _, message := range messages {
						must(t, w.send(message))
					}
					return nil
				})
			})
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v", err)
			}
		})
	}
	_, err := NewReceiver(replayConn{strings.NewReader("GET / HTTP/1.1"), io.Discard}, t.TempDir()).Receive(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "not part of a transfer") {
		t.Errorf("got %v", err)
	}
}
