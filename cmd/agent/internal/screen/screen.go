// Package screen is how the command line talks to its user. Names, events and errors are written by other
// people, so every value that is printed here is escaped; only format strings are trusted.
package screen

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Screen writes to one stream. It is safe for concurrent use, and each call is one write.
type Screen struct {
	colour bool

	mu  sync.Mutex
	out io.Writer
	err error
}

// New returns a screen that writes to out, in colour or not.
func New(out io.Writer, colour bool) *Screen { return &Screen{out: out, colour: colour} }

// Terminal returns the descriptor of a stream, if it is a terminal.
func Terminal[Stream any](stream Stream) (fd int, ok bool) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return 0, false
	}
	fd = int(file.Fd())
	return fd, term.IsTerminal(fd)
}

// WantsColour reports whether out is a terminal whose user has not turned colour off.
func WantsColour(out io.Writer) bool {
	_, isTerminal := Terminal(out)
	return isTerminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// To returns a screen like this one that writes elsewhere.
func (s *Screen) To(out io.Writer) *Screen { return New(out, s.colour) }

// Write passes on bytes that the user asked for as they are, such as a file's.
func (s *Screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.out.Write(p)
	if s.err == nil {
		s.err = err
	}
	return n, err
}

// Err returns the first error in writing, so that output lost to a full disk is not taken for success.
func (s *Screen) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Screen) print(text string) { _, _ = io.WriteString(s, text) } // Err keeps the error

// Printf is like [fmt.Printf], but escapes its arguments and paints those that are [Styled].
func (s *Screen) Printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = printable{arg, s.colour}
	}
	s.print(fmt.Sprintf(format, safe...))
}

// Heading starts a section.
func (s *Screen) Heading(title string) { s.Printf("\n%s\n", Bold.Paint(title)) }

// Warn prints a warning of one or more lines, unless it is empty.
func (s *Screen) Warn(text string) {
	text = strings.TrimSpace(text)
	if text != "" {
		s.Printf("%s %s\n", Yellow.Paint("Warning:"), Prose(text))
	}
}
