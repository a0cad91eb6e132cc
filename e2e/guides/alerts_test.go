package guides_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"caravan/e2e/harness"
)

func alerts(t *testing.T, p *page) {
	n := harness.Hosts(t, 1).Start().Nodes[0]
	r, node := startReceiver(t, n), terminalOn(t, n)
	node.run("URL=%[1]s/chat FORMAT=ntfy HEARTBEAT_URL=%[1]s/alive; agent alert add -url %[1]s/program program", r.url)

	p.follow(on(node), "2. Add it", "3. Test it")
	r.await(t, "POST /chat", p.shown("text"))
	p.follow(on(node), "4. Break something")
	r.await(t, "POST /chat", p.shown("text"))
	p.follow(on(node), "4. Break something", "5. Mend it")
	r.await(t, "POST /chat", p.shown("text"))
	p.follow(on(node), "6. Notice when everything is gone")
	r.await(t, "GET /alive", "")
	p.follow(on(node), "7. Keep an eye on the receivers")
	r.await(t, "POST /program", indent(p.shown("json")))
}

// receiver keeps the messages that it is sent, by method and path.
type receiver struct {
	url      string
	mu       sync.Mutex
	messages map[string]string
}

func startReceiver(t *testing.T, n *harness.Node) *receiver {
	t.Helper()
	var listener net.Listener
	harness.Must(t, n.Host.Do(func() (err error) {
		listener, err = net.Listen("tcp4", "127.0.0.1:0")
		return err
	}))
	r := &receiver{url: "http://" + listener.Addr().String(), messages: map[string]string{}}
	server := &http.Server{Handler: r}
	go func() { _ = server.Serve(listener) }() // it ends with the test
	t.Cleanup(func() { server.Close() })
	return r
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // a message that is cut short does not match
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages[request.Method+" "+request.URL.Path] += request.Header.Get("Title") + "\n" + indent(string(body)) + "\n"
}

func (r *receiver) await(t *testing.T, request, shown string) {
	t.Helper()
	harness.Until(t, request, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		messages, called := r.messages[request]
		if !called {
			return harness.Equal(called, true)
		}
		return matches(messages, shown)
	})
}

// indent gives each field of JSON a line of its own, and leaves any other text as it is.
func indent(text string) string {
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	encoder.SetIndent("", " ")
	if encoder.Encode(json.RawMessage(text)) != nil {
		return text
	}
	return lines.String()
}
