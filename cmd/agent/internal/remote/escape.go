package remote

import (
	"bufio"
	"errors"
	"io"
)

var errHungUp = errors.New("hung up")

// escapeReader is the way out of a session that does not answer, where Ctrl-C would only be passed on. As in ssh,
// the escape character counts only at the start of a line: before "." it hangs up, and twice it stands for itself.
type escapeReader struct {
	keys      *bufio.Reader
	escape    byte
	lineStart bool
}

func newEscapeReader(keys io.Reader, escape byte) *escapeReader {
	return &escapeReader{keys: bufio.NewReader(keys), escape: escape, lineStart: true}
}

// Read waits for one key, and adds those that have been typed already.
func (r *escapeReader) Read(p []byte) (n int, err error) {
	for n < len(p) && (n == 0 || r.keys.Buffered() > 0) {
		p[n], err = r.next()
		if err != nil {
			break
		}
		n++
	}
	return n, err
}

func (r *escapeReader) next() (byte, error) {
	key, err := r.keys.ReadByte()
	if err == nil && r.lineStart && key == r.escape {
		switch following, _ := r.keys.Peek(1); string(following) { // an error comes again with the next key
		case ".":
			return 0, errHungUp
		case string([]byte{r.escape}):
			_, err = r.keys.Discard(1)
		}
	}
	r.lineStart = key == '\r' || key == '\n'
	return key, err
}
