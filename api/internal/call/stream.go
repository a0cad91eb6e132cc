package call

import (
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"
)

// Heartbeat is how often a stream of JSON frames sends an empty one, which keeps proxies from closing it.
const Heartbeat = 10 * time.Second

// Stream is an answer whose every write reaches the client at once. It is safe for concurrent use.
type Stream struct {
	mu     sync.Mutex
	writer http.ResponseWriter
}

// Stream begins an answer of unknown length.
func (c *Call) Stream(contentType string) (*Stream, error) {
	c.begin(http.StatusOK, contentType, unknownSize)
	return &Stream{writer: c.Writer}, http.NewResponseController(c.Writer).Flush()
}

// Frames answers with the values that produce sends, and with heartbeats for as long as it runs.
func (c *Call) Frames(produce func(*Stream) error) error {
	stream, err := c.Stream(JSON)
	if err != nil {
		return err
	}
	var heartbeats sync.WaitGroup
	done := make(chan struct{})
	defer heartbeats.Wait()
	defer close(done)
	heartbeats.Go(func() { stream.beat(done) })
	return produce(stream)
}

func (s *Stream) beat(done <-chan struct{}) {
	for ticks := time.Tick(Heartbeat); ; {
		select {
		case <-done:
			return
		case <-ticks:
			if s.Send(struct{}{}) != nil {
				return
			}
		}
	}
}

// Write sends bytes.
func (s *Stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.writer.Write(data)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(s.writer).Flush()
}

// Send sends a value as one line of JSON.
func (s *Stream) Send(value any) error { return json.NewEncoder(s).Encode(value) }

// SendLong sends one line of JSON, which goes out as write makes it. No heartbeat can come in between.
func (s *Stream) SendLong(write func(io.Writer) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := write(s.writer); err != nil {
		return err
	}
	if _, err := io.WriteString(s.writer, "\n"); err != nil {
		return err
	}
	return http.NewResponseController(s.writer).Flush()
}
