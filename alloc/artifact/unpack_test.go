package artifact

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"caravan/internal/rig"
	"caravan/model"
)

// tarOf makes a tar of entries such as "a=content", "b->symbolic link", "c=>hard link" and "pipe|".
func tarOf(entries string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for entry := range strings.FieldsSeq(entries) {
		header := &tar.Header{Name: entry, Typeflag: tar.TypeFifo, Mode: 0o644}
		content := ""
		if name, link, ok := strings.Cut(entry, "->"); ok {
			header.Name, header.Linkname, header.Typeflag = name, link, tar.TypeSymlink
		} else if name, link, ok := strings.Cut(entry, "=>"); ok {
			header.Name, header.Linkname, header.Typeflag = name, link, tar.TypeLink
		} else if name, text, ok := strings.Cut(entry, "="); ok {
			header.Name, header.Size, header.Typeflag, content = name, int64(len(text)), tar.TypeReg, text
		}
		_ = w.WriteHeader(header)
		_, _ = w.Write([]byte(content))
	}
	w.Close()
	return out.Bytes()
}

func fetchBytes(t *testing.T, task Task, name string, content []byte) error {
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }))
	return Fetch(t.Context(), model.Artifact{Source: url + "/" + name}, task, Limits{})
}

func TestLinksThatStayInsideAreKept(t *testing.T) {
	task := newTask(t)
	for range 2 { // a second try finds the files of the first
		must(t, fetchBytes(t, task, "a.tar", tarOf("bin/run->../lib/app lib/app=x ./copy=>lib/app now->lib now/more=y later->not/yet")))
	}
	if got, want := contents(t, task), "local/bin/run=x local/copy=x local/later= local/lib/app=x local/lib/more=y local/now="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	local := task.AllocDir + "/t/local/"
	link, _ := os.Readlink(local + "bin/run")
	first, _ := os.Lstat(local + "lib/app")
	second, _ := os.Lstat(local + "copy")
	if link != "../lib/app" || !os.SameFile(first, second) {
		t.Errorf("the symbolic link leads to %q, and the hard link is %v", link, second)
	}

	// The next version has files in place of links. Neither they nor a second entry of one name are written through.
	must(t, fetchBytes(t, task, "a.tar", tarOf("bin/run=1 copy=2 a=3 b->a b=4 c=>a c=5")))
	if got := contents(t, task); !strings.HasPrefix(got, "local/a=3 local/b=4 local/bin/run=1 local/c=5 local/copy=2 local/later= local/lib/app=x") {
		t.Errorf("got %s", got)
	}
}

func TestAnyOtherLinkIsAnError(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/file", nil, 0o600))
	for entries, want := range map[string]string{
		"a=x out->" + outside:          "the link out leads out",
		"a=x out->../secrets":          "the link out leads out",
		"a=x out->none/../..":          "the link out leads out",
		"d/up->.. d/out->up/..":        "the link d/out leads out",
		"d/up->.. out=>d/up":           "the link out leads out",
		"a->b b->a":                    "in a circle",
		"d->" + outside + " d/new=x":   "escapes",
		"out=>" + outside + "/file":    "the hard link out",
		"out=>../archive":              "the hard link out",
		"d->" + outside + " e=>d/file": "the hard link e",
		"a=x pipe|":                    "is a device, pipe or socket",
		"":                             "it is empty",
	} {
		task := newTask(t)
		err := fetchBytes(t, task, "a.tar", tarOf(entries))
		if err == nil || !strings.Contains(err.Error(), want) || Retryable(err) || contents(t, task) != "" {
			t.Errorf("%s: got %v, leaving %q; want %q", entries, err, contents(t, task), want)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("outside there are %v", entries)
	}
}

func TestLinksInAZip(t *testing.T) {
	for link, want := range map[string]string{"a": "local/a=x local/link=x", "../a": ""} {
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		file, _ := w.Create("a")
		_, _ = file.Write([]byte("x"))
		header := &zip.FileHeader{Name: "link"}
		header.SetMode(fs.ModeSymlink | 0o777)
		file, _ = w.CreateHeader(header)
		_, _ = file.Write([]byte(link))
		must(t, w.Close())
		task := newTask(t)
		if err := fetchBytes(t, task, "a.zip", out.Bytes()); contents(t, task) != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", link, contents(t, task), err)
		}
	}
}

func TestEveryCompression(t *testing.T) {
	busybox := rig.NeedProgram(t, "busybox")
	for ending, compress := range map[string]func([]byte) []byte{
		"gz": gzipped,
		"bz2": func(content []byte) []byte {
			cmd := exec.Command(busybox, "bzip2")
			cmd.Stdin = bytes.NewReader(content)
			out, err := cmd.Output()
			must(t, err)
			return out
		},
		"xz": func(content []byte) []byte {
			var out bytes.Buffer
			w, _ := xz.NewWriter(&out)
			_, _ = w.Write(content)
			must(t, w.Close())
			return out.Bytes()
		},
		"zst": func(content []byte) []byte {
			w, _ := zstd.NewWriter(nil)
			return w.EncodeAll(content, nil)
		},
	} {
		task := newTask(t)
		must(t, fetchBytes(t, task, "a."+ending, compress([]byte("1"))))
		must(t, fetchBytes(t, task, "b.tar."+ending, compress(tarOf("b=2"))))
		must(t, fetchBytes(t, task, "c.t"+ending, compress(tarOf("c=3"))))
		if got := contents(t, task); got != "local/a=1 local/b=2 local/c=3" {
			t.Errorf("%s: got %s", ending, got)
		}
	}
}

func TestTheChecksumOfTheCompressionCounts(t *testing.T) {
	const trailer = 8
	packed := gzipped(tarOf("a=x"))
	must(t, fetchBytes(t, newTask(t), "a.tgz", append(packed, make([]byte, 512)...)))
	packed[len(packed)-trailer] ^= 1
	if err := fetchBytes(t, newTask(t), "a.tgz", packed); err == nil || !strings.Contains(err.Error(), "invalid checksum") {
		t.Errorf("got %v", err)
	}
}
