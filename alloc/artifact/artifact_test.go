package artifact

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"caravan/alloc/allocdir"
	"caravan/internal/rig"
	"caravan/model"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTask(t *testing.T) Task {
	task := Task{AllocDir: t.TempDir(), Name: "t"}
	must(t, os.MkdirAll(task.AllocDir+"/t/local", 0o755))
	return task
}

// contents lists every file in the alloc as PATH=CONTENT, git's own apart.
func contents(t *testing.T, task Task) string {
	var all []string
	must(t, fs.WalkDir(os.DirFS(task.AllocDir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(path, "/.git/") {
			content, _ := os.ReadFile(filepath.Join(task.AllocDir, path))
			all = append(all, strings.TrimPrefix(path, "t/")+"="+string(content))
		}
		return err
	}))
	return strings.Join(all, " ")
}

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content)
	w.Close()
	return out.Bytes()
}

// tarball holds executable files with the content "x".
func tarball(names ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range names {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o4755, Size: 1})
		_, _ = w.Write([]byte("x"))
	}
	w.Close()
	return gzipped(out.Bytes())
}

func zipped(name string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	file, _ := w.Create(name)
	_, _ = file.Write([]byte("z"))
	w.Close()
	return out.Bytes()
}

func helloSum() string { return fmt.Sprintf("%x", sha256.Sum256([]byte("hello"))) }

func site() http.Handler {
	mux := http.NewServeMux()
	for path, content := range map[string][]byte{
		"/hello.txt": []byte("hello"), "/hello.txt.gz": gzipped([]byte("hello")), "/SUMS": []byte(helloSum() + "  hello.txt\n"),
		"/app.tar.gz": tarball("app-1/bin/run", "app-1/README"), "/one.zip": zipped("one"), "/latest": zipped("one"),
		"/escape.tgz": tarball("../../../out"), "/bomb.gz": gzipped(make([]byte, 1<<16)), "/broken.zip": []byte("no zip"),
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
	}
	mux.HandleFunc("/status/{code}", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.PathValue("code"))
		w.WriteHeader(code)
	})
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		w.Header().Set("X-Terraform-Get", "/hello.txt")
		_, _ = io.WriteString(w, r.Header.Get("X-Token")+password+r.URL.RawQuery+r.Referer())
	})
	mux.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
	})
	mux.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			_, _ = w.Write(make([]byte, 4096))
		}
	})
	mux.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") })
	mux.HandleFunc("/hang-up", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	return mux
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func withPassword(url string) string { return strings.Replace(url, "://", "://admin:hunter2@", 1) }

type options = map[string]string

func TestDownloads(t *testing.T) {
	url, other := serve(t, site()), serve(t, site())
	token := options{"X-Token": "token"}
	for _, c := range []struct {
		spec model.Artifact
		want string
	}{
		{model.Artifact{Source: url + "/hello.txt"}, "local/hello.txt=hello"},
		{model.Artifact{Source: url + "/hello.txt", Mode: model.ArtifactFile, Destination: "/etc/a"}, "etc/a=hello"},
		{model.Artifact{Source: url + "/hello.txt?filename=b", Options: options{"checksum": "sha256:" + helloSum()}}, "local/b=hello"},
		{model.Artifact{Source: url + "/hello.txt", Options: options{"checksum": "file:" + url + "/SUMS"}}, "local/hello.txt=hello"},
		{model.Artifact{Source: url + "/hello.txt.gz"}, "local/hello.txt=hello"},
		{model.Artifact{Source: url + "/app.tar.gz", Mode: model.ArtifactDir}, "local/app-1/README=x local/app-1/bin/run=x"},
		{model.Artifact{Source: url + "/app.tar.gz//*/bin", Destination: "local/a"}, "local/a/run=x"},
		{model.Artifact{Source: url + "/one.zip", Mode: model.ArtifactFile, Destination: "local/a"}, "local/a=z"},
		{model.Artifact{Source: url + "/latest", Options: options{"archive": "zip"}}, "local/one=z"},
		{model.Artifact{Source: url + "/broken.zip?archive=false"}, "local/broken.zip=no zip"},
		{model.Artifact{Source: withPassword(url) + "/echo?archive=false", Headers: token, Options: options{"v": "1"}}, "local/echo=tokenhunter2v=1"},
		{model.Artifact{Source: url + "/redirect?to=/echo", Headers: token}, "local/redirect=token"},
		{model.Artifact{Source: url + "/redirect", Headers: token, Options: options{"to": other + "/echo"}}, "local/redirect="},
	} {
		task := newTask(t)
		for range 2 { // a second try finds the files of the first
			if err := Fetch(t.Context(), c.spec, task, Limits{}); err != nil || contents(t, task) != c.want {
				t.Errorf("%+v: got %q, %v; want %q", c.spec, contents(t, task), err, c.want)
			}
		}
	}
}

func TestFailures(t *testing.T) {
	url := withPassword(serve(t, site()))
	for _, c := range []struct {
		spec   model.Artifact
		limits Limits
		want   string
		retry  bool
	}{
		{spec: model.Artifact{Source: url + "/status/503?token=hunter3"}, want: "answered 503", retry: true},
		{spec: model.Artifact{Source: url + "/status/401"}, want: "answered 401 Unauthorized"},
		{spec: model.Artifact{Source: url + "/cut"}, want: "unexpected EOF", retry: true},
		{spec: model.Artifact{Source: url + "/hang-up", Options: options{"token": "hunter3"}}, want: "EOF", retry: true},
		{spec: model.Artifact{Source: url + "/latest?checksum=sha256:" + helloSum()}, want: "the job expects " + helloSum()},
		{spec: model.Artifact{Source: url + "/latest?checksum=crc:00"}, want: "unsupported checksum type"},
		{spec: model.Artifact{Source: url + "/latest?archive=rar"}, want: "must be false or one of"},
		{spec: model.Artifact{Source: url + "/latest?filename=../../../out"}, want: "names no file"},
		{spec: model.Artifact{Source: url + "/latest", Mode: model.ArtifactDir}, want: "single file"},
		{spec: model.Artifact{Source: url + "/latest", Destination: "../../out"}, want: "outside the task's folder"},
		{spec: model.Artifact{Source: url + "/broken.zip"}, want: "unpack it as zip"},
		{spec: model.Artifact{Source: url + "/escape.tgz"}, want: "leads out"},
		{spec: model.Artifact{Source: url + "/app.tar.gz//../.."}, want: "leads out"},
		{spec: model.Artifact{Source: url + "/app.tar.gz", Mode: model.ArtifactFile, Destination: "a"}, want: "holds 2 files"},
		{spec: model.Artifact{Source: url + "/app.tar.gz"}, limits: Limits{Files: 3}, want: "limit of 3 files"},
		{spec: model.Artifact{Source: url + "/hello.txt"}, limits: Limits{Bytes: 4}, want: "limit of 4 bytes"},
		{spec: model.Artifact{Source: url + "/endless"}, limits: Limits{Bytes: 9999}, want: "limit of 9999 bytes"},
		{spec: model.Artifact{Source: url + "/bomb.gz"}, limits: Limits{Bytes: 9999}, want: "limit of 9999 bytes"},
		{spec: model.Artifact{Source: url + "/%zz"}, want: "not a valid URL"},
		{spec: model.Artifact{Source: "http://admin:hunter2/x@127.0.0.1/file"}, want: "not a valid URL"},
		{spec: model.Artifact{Source: t.TempDir()}, want: "only http(s)"},
		{spec: model.Artifact{Source: "git::file://" + t.TempDir()}, want: "only http(s)"},
		{spec: model.Artifact{Source: "s3::" + url + "/hello.txt"}, want: "only http(s)"},
		{spec: model.Artifact{Source: "git::" + url + "/repo?ref=--orphan"}, want: "no branch, tag or commit"},
	} {
		task := newTask(t)
		err := Fetch(t.Context(), c.spec, task, c.limits)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter") || Retryable(err) != c.retry {
			t.Errorf("%s: got %v (retry: %v), want %q", c.spec.Source, err, Retryable(err), c.want)
		}
		if left := contents(t, task); left != "" {
			t.Errorf("%s left %s", c.spec.Source, left)
		}
	}
}

func TestShorthands(t *testing.T) {
	for text, want := range map[string]string{
		"github.com/a/b":                     "https://github.com/a/b.git ",
		"github.com/a/b/dir?ref=v1":          "https://github.com/a/b.git?ref=v1 dir",
		"github.com/a/b//dir?ref=feature/x":  "https://github.com/a/b.git?ref=feature%2Fx dir",
		"git@example.com:a/b.git//dir":       "ssh://git@example.com/a/b.git dir",
		"git::git@example.com:a/b.git?ref=x": "ssh://git@example.com/a/b.git?ref=x ",
		"git::https://[2001:db8::1]/b":       "https://[2001:db8::1]/b ",
	} {
		if s, err := parseAddress(model.Artifact{Source: text}); err != nil || !s.git || s.url.String()+" "+s.part != want {
			t.Errorf("%s: got %v %q, %v", text, s.url, s.part, err)
		}
	}
}

func TestPlantedLinkIsNotFollowed(t *testing.T) {
	task, outside := newTask(t), t.TempDir()
	must(t, os.Symlink(outside, task.AllocDir+"/t/local/app-1"))
	err := Fetch(t.Context(), model.Artifact{Source: serve(t, site()) + "/app.tar.gz"}, task, Limits{})
	if entries, _ := os.ReadDir(outside); err == nil || Retryable(err) || len(entries) > 0 {
		t.Errorf("got %v, and %v outside", err, entries)
	}
}

func TestWhatAKilledAgentLeftIsRemoved(t *testing.T) {
	task := newTask(t)
	scratch := string(allocdir.ScratchOf(task.AllocDir, task.Name))
	must(t, os.MkdirAll(filepath.Join(scratch, "half"), 0o700))
	must(t, Fetch(t.Context(), model.Artifact{Source: serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) + "/empty"}, task, Limits{}))
	if _, err := os.Lstat(scratch); !os.IsNotExist(err) {
		t.Errorf("looking for it gave %v", err)
	}
}

func TestASecretStaysOffTheDiskOnItsWay(t *testing.T) {
	rig.NeedRoot(t)
	task := newTask(t)
	task.InMemory = true
	scratch := allocdir.ScratchOf(task.AllocDir, task.Name)
	must(t, scratch.Make(true)) // as a killed agent leaves it
	kinds := make(chan syscall.Statfs_t, 1)
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var kind syscall.Statfs_t
		_ = syscall.Statfs(string(scratch), &kind) // it stays zero
		kinds <- kind
		fmt.Fprint(w, "secret")
	}))
	must(t, Fetch(t.Context(), model.Artifact{Source: url + "/key"}, task, Limits{}))
	if kind := <-kinds; kind.Type != unix.TMPFS_MAGIC {
		t.Errorf("it was fetched to a filesystem of type %#x", kind.Type)
	}
	if _, err := os.Lstat(string(scratch)); !os.IsNotExist(err) || contents(t, task) != "local/key=secret" {
		t.Errorf("the alloc holds %s, and looking for the scratch folder gave %v", contents(t, task), err)
	}
}

func TestCertificateIsVerifiedUnlessInsecure(t *testing.T) {
	server := httptest.NewTLSServer(site())
	defer server.Close()
	spec := model.Artifact{Source: server.URL + "/hello.txt"}
	if err := Fetch(t.Context(), spec, newTask(t), Limits{}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
	spec.Insecure = true
	must(t, Fetch(t.Context(), spec, newTask(t), Limits{}))
}

func TestChownAndModes(t *testing.T) {
	rig.NeedRoot(t)
	task := newTask(t)
	task.UID, task.GID = new(1001), new(1002)
	must(t, Fetch(t.Context(), model.Artifact{Source: serve(t, site()) + "/app.tar.gz", Chown: true}, task, Limits{}))
	for _, path := range []string{"app-1", "app-1/bin/run"} {
		var stat syscall.Stat_t
		must(t, syscall.Stat(task.AllocDir+"/t/local/"+path, &stat))
		if stat.Uid != 1001 || stat.Gid != 1002 || stat.Mode&0o7777 != 0o755 {
			t.Errorf("%s is %d:%d with mode %o", path, stat.Uid, stat.Gid, stat.Mode)
		}
	}
}

// testStall checks that both a stop and the time limit end a fetch, and its connection.
func testStall(t *testing.T, prefix string) {
	ctx, stop := context.WithCancel(t.Context())
	url := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		stop()
		<-r.Context().Done() // closing the server waits for this
	}))
	spec := model.Artifact{Source: prefix + url + "/stall"}
	if err := Fetch(ctx, spec, newTask(t), Limits{}); !errors.Is(err, context.Canceled) {
		t.Errorf("after a stop, got %v", err)
	}
	err := Fetch(t.Context(), spec, newTask(t), Limits{Timeout: 50 * time.Millisecond})
	if err == nil || !strings.Contains(err.Error(), "longer than 50ms") || !Retryable(err) {
		t.Errorf("after the time limit, got %v", err)
	}
}

func TestStalledServer(t *testing.T) { testStall(t, "") }

func TestAnArtifactThatWasFetchedAheadNeedsNoServerOnce(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "hello") })) //nolint:errcheck // The test looks.
	spec, task := model.Artifact{Source: server.URL + "/app"}, newTask(t)
	task.Ahead = t.TempDir()
	must(t, FetchAhead(t.Context(), spec, task.Ahead, Limits{}))
	server.Close()
	must(t, Fetch(t.Context(), spec, task, Limits{}))
	if got := contents(t, task); !strings.Contains(got, "local/app=hello") {
		t.Errorf("the alloc holds %s", got)
	}
	if err := Fetch(t.Context(), spec, task, Limits{}); err == nil {
		t.Error("a second alloc was given what had been fetched for the first")
	}
}
