package view

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/mitchellh/go-wordwrap"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/tail"
	"caravan/cmd/agent/internal/verb"
	"caravan/drivers/logs"
	"caravan/model"
)

const (
	// quotedProblems is how many problems get a quote, and quotedLines and quotedBytes bound each.
	quotedProblems = 8
	quotedLines    = 3
	quotedBytes    = 600
	// quotePatience keeps a node that hangs from holding up the very status that would say so.
	quotePatience = time.Second
)

// Quotes has, for some problems, the last lines of their task's standard error.
type Quotes map[model.ProblemID][]string

// Quote reads those lines from the tasks' nodes. They are not in the cluster's state, because every token reads that,
// and output may hold secrets. What the caller may not read, or what cannot be had, is left out.
func Quote(ctx context.Context, api *client.Client, notices []wire.Notice) Quotes {
	ctx, cancel := context.WithTimeout(ctx, quotePatience)
	defer cancel()
	notices = notices[:min(len(notices), quotedProblems)]
	outputs := make([]strings.Builder, len(notices))
	var reading sync.WaitGroup
	for i, n := range notices {
		if n.Task != "" && !n.Acknowledged {
			log := tail.Log{API: api, Alloc: string(n.AllocID), Task: n.Task, Stream: logs.Stderr}
			reading.Go(func() { _ = log.Copy(ctx, &outputs[i], tail.Window{Unit: tail.LastBytes, Count: quotedBytes}) })
		}
	}
	reading.Wait()
	quotes := Quotes{}
	for i, n := range notices {
		lines := strings.FieldsFunc(outputs[i].String(), func(r rune) bool { return r == '\n' || r == '\r' })
		quotes[n.ID] = lines[max(len(lines)-quotedLines, 0):]
	}
	return quotes
}

// Problems prints a section with a job's problems, if it has any.
func Problems(ctx context.Context, c *verb.Call, notices []wire.Notice) {
	if len(notices) == 0 {
		return
	}
	c.Out.Heading("Problems")
	quotes := Quote(ctx, c.API, notices)
	for _, n := range notices {
		Problem(c.Out, n, 0, quotes[n.ID])
	}
}

// Severity returns how much a problem asks for attention, in a word.
func Severity(n wire.Notice) screen.Styled {
	switch {
	case n.Acknowledged:
		return screen.Plain.Paint("known")
	case n.Critical:
		return screen.State("critical")
	default:
		return screen.State("warning")
	}
}

// Problem prints one, broken between words to a width unless that is zero.
func Problem(out *screen.Screen, n wire.Notice, width int, quote []string) {
	beside := func(label screen.Styled, text string) {
		const margin = len("critical  ")
		text = screen.Escape(text)
		if width > margin {
			text = wordwrap.WrapString(text, uint(width-margin))
		}
		for line := range strings.Lines(text) {
			out.Printf("%-8s  %s\n", label, strings.TrimSuffix(line, "\n"))
			label = screen.Styled{}
		}
	}
	beside(Severity(n), n.Subject+": "+n.Problem)
	for _, line := range quote {
		beside(screen.Styled{}, "| "+line)
	}
	if !n.Acknowledged {
		beside(screen.Styled{}, n.Remedy)
	}
}
