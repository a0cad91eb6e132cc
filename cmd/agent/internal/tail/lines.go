package tail

import (
	"bytes"
	"time"
)

// maxLine bounds the memory spent on output that has no line breaks. A longer line is passed on in parts.
const maxLine = 64 << 10

// Line is a line of output, without its line break.
type Line struct {
	Text string
	Time time.Time // when its first byte arrived; zero if its node keeps no times
}

// Stamp returns the line's time, to go before it.
func (l Line) Stamp() string { return l.Time.Local().Format("2006-01-02T15:04:05.000Z07:00 ") }

// lineWriter cuts a stream into lines, so that those of several streams can be interleaved.
type lineWriter struct {
	emit    func(Line)
	now     time.Time // of what is written next
	began   time.Time
	partial []byte
}

// Write implements [io.Writer]. It never fails.
func (l *lineWriter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(l.partial) == 0 {
			l.began = l.now
		}
		l.partial = append(l.partial, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(l.partial) >= maxLine {
			l.flush()
		}
	}
	return len(p), nil
}

// flush passes on a line that has not ended.
func (l *lineWriter) flush() {
	if len(l.partial) > 0 {
		l.emit(Line{string(bytes.TrimSuffix(bytes.TrimSuffix(l.partial, []byte("\n")), []byte("\r"))), l.began})
		l.partial = l.partial[:0]
	}
}
