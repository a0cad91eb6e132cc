// Package tail prints the whole or the end of a task's log or file, and follows it as it grows.
package tail

import (
	"bytes"
	"context"
	"io"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/verb"
)

const (
	defaultLines = 10
	// lineGuess is the length of a line, for a first guess at how much to fetch.
	lineGuess = 256
	// maxSearch is how far from the end lines are sought.
	maxSearch = 64 << 20
	// maxCount is more lines or bytes than any log has, and too few to overflow a size.
	maxCount = 1 << 50
)

// Whole asks a [Source] for all that it has.
const Whole = -1

// Source copies its last bytes, or [Whole], to w. With follow, it goes on as more are added.
type Source func(ctx context.Context, w io.Writer, last int64, follow bool) error

// Unit says what a [Window] counts.
type Unit uint8

// The units.
const (
	Everything Unit = iota
	LastLines
	LastBytes
)

// Window is the part of a source that the user wants.
type Window struct {
	Unit   Unit
	Count  int64
	Follow bool
	// direct has all that is copied come straight from the source, which may then say when each part arrived.
	direct bool
}

// Flags adds to a command's own flags those that [WindowOf] reads.
func Flags(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		verb.Bool("f", "go on printing what is added"),
		verb.Bool("tail", "print only the last 10 lines"),
		verb.Number("n", "print only this many lines, from the end"),
		verb.Number("c", "print only this many bytes, from the end"))
}

// WindowOf returns the window that the [Flags] describe.
func WindowOf(c *verb.Call) Window {
	w := Window{Follow: c.Bool("f")}
	switch {
	case c.IsSet("n"):
		w.Unit, w.Count = LastLines, int64(min(c.Uint64("n"), maxCount))
	case c.IsSet("c"):
		w.Unit, w.Count = LastBytes, int64(min(c.Uint64("c"), maxCount))
	case c.Bool("tail"):
		w.Unit, w.Count = LastLines, defaultLines
	}
	return w
}

// Copy copies the window of a source to out.
func (w Window) Copy(ctx context.Context, out io.Writer, source Source) error {
	switch w.Unit {
	case Everything:
		return source(ctx, out, Whole, w.Follow)
	case LastBytes:
		return source(ctx, out, w.Count, w.Follow)
	default:
		return w.copyLines(ctx, out, source)
	}
}

func (w Window) copyLines(ctx context.Context, out io.Writer, source Source) error {
	lines, all, err := fetchLines(ctx, source, w.Count)
	switch {
	case err != nil:
		return err
	case !w.Follow && !w.direct:
		_, err = out.Write(lines)
		return err
	case all:
		return source(ctx, out, Whole, w.Follow)
	case len(lines) == 0 || len(lines) == maxSearch:
		return source(ctx, out, int64(len(lines)), w.Follow)
	default:
		// One byte more is the line break before them, unless the source has grown since.
		return source(ctx, &afterBreak{out: out}, int64(len(lines))+1, w.Follow)
	}
}

// afterBreak is a writer that drops all up to and including the first line break.
type afterBreak struct {
	out  io.Writer
	past bool
}

func (a *afterBreak) Write(p []byte) (int, error) {
	rest := p
	if !a.past {
		_, rest, a.past = bytes.Cut(p, []byte("\n"))
	}
	n, err := a.out.Write(rest)
	return len(p) - len(rest) + n, err
}

// fetchLines fetches ever more of the end of a source, which counts only in bytes, until it has enough lines or all.
func fetchLines(ctx context.Context, source Source, count int64) (lines []byte, all bool, err error) {
	for size := min((count+1)*lineGuess, maxSearch); ; size = min(size*8, maxSearch) {
		var end bytes.Buffer
		if err := source(ctx, &end, size, false); err != nil {
			return nil, false, err
		}
		lines = lastLines(end.Bytes(), count)
		enough := len(lines) < end.Len()
		all = !enough && int64(end.Len()) < size
		if enough || all || size == maxSearch {
			return lines, all, nil
		}
	}
}

func lastLines(text []byte, count int64) []byte {
	start := len(text)
	for ; count > 0 && start > 0; count-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}
