package call

import (
	"io"
	"slices"
	"strings"
)

const indentation = "    "

// indenter does to compact JSON what json.Indent does, but piece by piece: that function needs the whole text.
type indenter struct {
	out io.Writer

	depth             int
	inString, escaped bool
	opened            bool // the last byte began an object or array, which stays on one line if it is empty
	indented          []byte
}

func (in *indenter) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, bufferSize) {
		in.indented = in.indented[:0]
		for _, b := range piece {
			in.take(b)
		}
		if _, err := in.out.Write(in.indented); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

func (in *indenter) take(b byte) {
	if in.inString {
		in.inString, in.escaped = in.escaped || b != '"', !in.escaped && b == '\\'
		in.indented = append(in.indented, b)
		return
	}
	closes := b == '}' || b == ']'
	if closes {
		in.depth--
	}
	if closes != in.opened {
		in.breakLine()
	}
	in.indented = append(in.indented, b)
	in.opened, in.inString = b == '{' || b == '[', b == '"'
	switch {
	case in.opened:
		in.depth++
	case b == ',':
		in.breakLine()
	case b == ':':
		in.indented = append(in.indented, ' ')
	}
}

func (in *indenter) breakLine() {
	in.indented = append(append(in.indented, '\n'), strings.Repeat(indentation, in.depth)...)
}
