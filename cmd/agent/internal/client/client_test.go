package client

import (
	"context"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func connect(t *testing.T, args ...string) (c *Client) {
	t.Helper()
	for _, name := range []string{"NOMAD_TOKEN", "NOMAD_CACERT", "NOMAD_CAPATH", "NOMAD_SKIP_VERIFY"} {
		t.Setenv(name, "")
	}
	cmd := &cli.Command{Flags: Flags(), Action: func(_ context.Context, cmd *cli.Command) (err error) {
		c, err = New(cmd)
		return err
	}}
	if err := cmd.Run(t.Context(), append([]string{"agent"}, args...)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAddressPrecedence(t *testing.T) {
	t.Setenv("NOMAD_ADDR", "")
	if got := connect(t).address; got != DefaultAddress {
		t.Errorf("by default: %s", got)
	}
	t.Setenv("NOMAD_ADDR", "unix:///env.sock")
	if got := connect(t).address; got != "unix:///env.sock" {
		t.Errorf("from the environment: %s", got)
	}
	if got := connect(t, "-address", "unix:///flag.sock").address; got != "unix:///flag.sock" {
		t.Errorf("from the flag: %s", got)
	}
}

func staleSocket(t *testing.T) string {
	t.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "s")})
	if err != nil {
		t.Fatal(err)
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return "unix://" + listener.Addr().String()
}

func TestFailuresSayWhatToDo(t *testing.T) {
	refuse := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Permission denied: the token is not known", http.StatusForbidden)
	})
	plain, secure := httptest.NewServer(refuse), httptest.NewUnstartedServer(refuse)
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer plain.Close()
	defer secure.Close()
	defer hangsUp.Close()

	for want, args := range map[string][]string{
		"agent dev":             {"unix://" + filepath.Join(t.TempDir(), "s")},
		"agent is not running":  {staleSocket(t)},
		"Set NOMAD_TOKEN":       {plain.URL},
		"agent token list":      {plain.URL, "-token", "wrong"},
		"Set NOMAD_CACERT":      {secure.URL},
		"Permission denied":     {secure.URL, "-tls-skip-verify"},
		"address with https://": {strings.Replace(secure.URL, "https", "http", 1)},
		"address with http://":  {strings.Replace(plain.URL, "http", "https", 1)},
		"closed the connection": {hangsUp.URL},
	} {
		c := connect(t, append([]string{"-address"}, args...)...)
		_, readErr := c.Status().Get(t.Context())
		_, streamErr := c.Stream(t.Context(), "/", struct{}{})
		for _, err := range []error{readErr, streamErr} {
			if got := c.Explain(err); got == nil || !strings.Contains(got.Error(), want) {
				t.Errorf("%v: got %q, want it to say %q", args, got, want)
			}
		}
	}
}

// Root may open any socket, so this error is made by hand.
func TestForbiddenSocketNamesTheGroup(t *testing.T) {
	denied := &url.Error{Err: &net.OpError{Err: os.NewSyscallError("connect", syscall.EACCES)}}
	c := connect(t, "-address", "unix:///any.sock")
	if got := c.Explain(denied).Error(); !strings.Contains(got, "usermod -aG caravan") {
		t.Errorf("got %q", got)
	}
	if own := (&fs.PathError{Op: "open", Path: "web.hcl", Err: syscall.EACCES}); c.Explain(own).Error() != own.Error() {
		t.Errorf("an error about the user's own file became %q", c.Explain(own))
	}
}

func TestPick(t *testing.T) {
	all := []Candidate{{ID: "ab12", Name: "alpha"}, {ID: "ab34", Name: "beta"}, {ID: "cd56", Name: "ab1"}}
	for typed, want := range map[string]string{
		"c":     "cd56",
		"beta":  "ab34",
		"ab1":   "cd56",
		"ab":    "\"ab\" matches 2 nodes; say which:\n  ab12\n  ab34",
		"alhpa": `no node matches "alhpa"; did you mean "alpha"?`,
		"":      "the node's ID is empty",
	} {
		found, err := Pick("node", typed, all, func(c Candidate) Candidate { return c })
		if err != nil {
			found.ID = err.Error()
		}
		if found.ID != want {
			t.Errorf("%q: got %q, want %q", typed, found.ID, want)
		}
	}
}

func TestUntilAlwaysBlocksAfterTheFirstRead(t *testing.T) {
	indexes := []uint64{0, 7, 9}
	var asked []uint64
	read := Reader[int](func(q *nomad.QueryOptions) (int, *nomad.QueryMeta, error) {
		asked = append(asked, q.WaitIndex)
		return len(asked), &nomad.QueryMeta{LastIndex: indexes[len(asked)-1]}, nil
	})
	if _, err := read.Until(t.Context(), func(n int) bool { return n == len(indexes) }); err != nil {
		t.Fatal(err)
	}
	if want := []uint64{0, 1, 7}; !slices.Equal(asked, want) {
		t.Errorf("waited on %v, want %v", asked, want)
	}
}
