package terminal

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
	nomad "github.com/hashicorp/nomad/api"

	"caravan/drivers"
	"caravan/internal/bubble"
)

// pipeWriter is the answer to a request that came on a connection in memory, which keeps the time of a bubble.
type pipeWriter struct {
	http.ResponseWriter

	conn net.Conn
}

func (w pipeWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return w.conn, bufio.NewReadWriter(bufio.NewReader(w.conn), bufio.NewWriter(w.conn)), nil
}

func TestACommandThatReadsNoInputEndsWithItsClient(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			request, err := http.ReadRequest(bufio.NewReader(far))
			if err != nil {
				t.Error(err)
				return
			}
			Serve(pipeWriter{httptest.NewRecorder(), far}, request.WithContext(t.Context()), drivers.Command{},
				func(ctx context.Context, _ drivers.Command) (int, error) {
					<-ctx.Done()
					return 0, ctx.Err()
				})
		}()
		dialer := websocket.Dialer{NetDial: func(_, _ string) (net.Conn, error) { return near, nil }}
		client, _, err := dialer.Dial("ws://agent/", nil) //nolint:bodyclose // It needs none.
		if err != nil {
			t.Fatal(err)
		}
		go client.ReadMessage() //nolint:errcheck // It only takes what the server sends, as any client does.
		if err := client.WriteJSON(nomad.ExecStreamingInput{Stdin: &nomad.ExecStreamingIOOperation{Data: []byte("unread")}}); err != nil {
			t.Fatal(err)
		}
		hasEnded := func(want bool) {
			t.Helper()
			time.Sleep(time.Minute)
			synctest.Wait()
			select {
			case <-ended:
				if !want {
					t.Fatal("the command was ended while its client was there")
				}
			default:
				if want {
					t.Fatal("the command outlives its client")
				}
			}
		}
		hasEnded(false)
		client.Close()
		hasEnded(true)
	})
}
