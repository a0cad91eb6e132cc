package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"caravan/api/internal/access"
	"caravan/api/wire"
)

// signIn returns a browser that has followed a link which a client asked for.
func (n *testNode) signIn(asker client) client {
	n.tb.Helper()
	browser := n.overTCP("")
	browser.http.Jar, _ = cookiejar.New(nil)
	link := put[wire.SignIn](asker, wire.SignInPath, nil).URL
	browser.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return browser.withProofIn(browser.expect(http.StatusSeeOther, "", http.MethodGet, strings.TrimPrefix(link, n.URL()), nil))
}

// withProofIn does what the dashboard's script does with the address that a sign-in link leads to.
func (c client) withProofIn(redirect reply) client {
	_, proof, _ := strings.Cut(redirect.header.Get("Location"), "#session=")
	return c.with(access.ProofHeader, proof)
}

// holdStreams opens one request of each kind that lasts, on every alloc of the job web. The function that it returns
// waits for all of them to be ended.
func holdStreams(t *testing.T, c client, allocs []*wire.AllocStub) (awaitEnd func()) {
	t.Helper()
	blocked := make(chan reply, 1)
	go func() {
		defer close(blocked)
		blocked <- c.send(http.MethodGet, "/v1/jobs?index=9000000000000000", nil)
	}()
	paths := []string{"/v1/event/stream"}
	var shells []*websocket.Conn
	for _, a := range allocs {
		paths = append(paths, "/v1/client/fs/logs/"+a.ID+"?task=t&type=stdout&follow=true")
		exec := "/v1/client/allocation/" + a.ID + "/exec?task=t&command=" + url.QueryEscape(`["/bin/sh", "-c", "echo; exec sleep 1000"]`)
		shell, _, err := (&websocket.Dialer{Jar: c.http.Jar}).Dial("ws"+strings.TrimPrefix(c.base, "http")+exec, c.header) //nolint:bodyclose // It needs none.
		must(t, err)
		t.Cleanup(func() { shell.Close() })
		must(t, shell.SetReadDeadline(time.Now().Add(patience)))
		_, _, err = shell.ReadMessage()
		must(t, err)
		shells = append(shells, shell)
	}
	streams := map[string]io.Reader{}
	for _, path := range paths {
		var status int
		status, _, streams[path] = c.open(http.MethodGet, path, nil)
		equal(t, path, status, http.StatusOK)
	}
	return func() {
		t.Helper()
		equal(t, "the status of a blocking query", (<-blocked).status, http.StatusForbidden)
		for path, stream := range streams {
			if _, err := io.ReadAll(stream); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%s ended with %v", path, err)
			}
		}
		for _, shell := range shells {
			var err error
			for err == nil {
				_, _, err = shell.ReadMessage()
			}
			equal(t, "a shell is left open", os.IsTimeout(err), false)
		}
	}
}

func TestStreamsEndWithTheirRights(t *testing.T) {
	n := start(t, 2)[0]
	n.run(webFile("one", ""))
	allocs := n.awaitAllocs("web", 2, "running") // one is on the other node

	token := n.token(wire.TokenRequest{Role: wire.Admin})
	holder := n.overTCP(token.Secret)
	leaving, staying := n.signIn(holder), n.signIn(holder)
	derived := n.signIn(leaving)
	ofLeaving, ofStaying, ofToken := holdStreams(t, leaving, allocs), holdStreams(t, staying, allocs), holdStreams(t, holder, allocs)

	leaving.expect(http.StatusOK, "", http.MethodDelete, wire.SignInPath, nil)
	ofLeaving()
	derived.expect(http.StatusForbidden, "session has ended", http.MethodGet, wire.SelfPath, nil)
	staying.expect(http.StatusOK, "", http.MethodGet, wire.SelfPath, nil)

	n.expect(http.StatusOK, "", http.MethodDelete, wire.Path(wire.TokenPath, token.ID), nil)
	ofToken()
	ofStaying()
}
