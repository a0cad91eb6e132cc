package cluster

import (
	"slices"
	"time"

	"github.com/hashicorp/yamux"
)

// frameBody is the most that is sent in one frame: one TLS record.
const frameBody = 16 << 10

// stream is a yamux stream that keeps no large buffer. A bare one would hold on to room for the most that it ever
// received, and its session for the most that it ever sent, which after one burst is half a megabyte for each peer.
type stream struct{ *yamux.Stream }

func (s stream) Read(p []byte) (int, error) {
	defer s.Shrink()
	return s.Stream.Read(p)
}

func (s stream) Write(p []byte) (written int, err error) {
	for body := range slices.Chunk(p, frameBody) {
		n, err := s.Stream.Write(body)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close closes as a socket does. A bare yamux stream would go on reading until the other end closed too.
func (s stream) Close() error {
	s.SetDeadline(time.Unix(1, 0)) //nolint:errcheck // It never fails.
	return s.Stream.Close()
}
