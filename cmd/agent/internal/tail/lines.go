package tail

import "bytes"

// maxLine bounds the memory spent on output that has no line breaks. A longer line is passed on in parts.
const maxLine = 64 << 10

// Lines is a writer that cuts a stream into lines, so that those of several streams can be interleaved.
type Lines struct {
	emit    func(line string)
	partial []byte
}

// NewLines returns a writer that calls emit for each line, without its line break.
func NewLines(emit func(line string)) *Lines { return &Lines{emit: emit} }

// Write implements [io.Writer]. It never fails.
func (l *Lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.partial = append(l.partial, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(l.partial) >= maxLine {
			l.Flush()
		}
	}
	return len(p), nil
}

// Flush passes on a line that has not ended.
func (l *Lines) Flush() {
	if len(l.partial) > 0 {
		l.emit(string(bytes.TrimSuffix(bytes.TrimSuffix(l.partial, []byte("\n")), []byte("\r"))))
		l.partial = l.partial[:0]
	}
}
