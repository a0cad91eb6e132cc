// Package status holds "agent status": the cluster on one screen.
package status

import (
	"bytes"
	"context"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"caravan/api/wire"
	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/cmd/agent/internal/verb"
	"caravan/cmd/agent/internal/view"
)

// exitUnwell is the exit code that tells a monitor to raise the alarm.
const exitUnwell = 2

const (
	// longestFrame is how long a watch waits for a change. Ages and the work of GC move on without one.
	longestFrame = time.Second
	// shortestFrame keeps a watch on a busy cluster from redrawing, and asking, as fast as it can.
	shortestFrame = 100 * time.Millisecond
)

// Command returns "agent status".
func Command() *cli.Command {
	return verb.Verb{
		Name: "status", Args: "[JOB]", Summary: "Show this node, its peers, the jobs and all that needs attention",
		Details: `The exit code is 2 if a problem is critical, 1 if the agent does not answer, and 0 otherwise.

Given a job, a node, or the ID of an alloc, a deployment or an evaluation, it shows that instead.`,
		Examples: []string{"status", "status -watch", "status -json", "status web"},
		Flags: verb.Reads(client.NamespaceFlag(),
			verb.Bool("watch", "keep the screen up to date until Ctrl-C"),
			verb.Bool("strict", "exit with 2 for warnings too")),
		Exclusive:    [][]string{{"watch", "strict"}},
		AnyNamespace: true,
		Run:          run,
	}.TopLevel()
}

func run(ctx context.Context, c *verb.Call) error {
	if c.Args().Present() {
		if err := c.Unused("for one thing", "watch", "strict"); err != nil {
			return err
		}
		return showOne(ctx, c)
	}
	if err := c.Unused("for the whole cluster", "namespace"); err != nil {
		return err
	}
	if c.Bool("watch") {
		return watch(ctx, c)
	}
	status, err := c.API.Status().Get(ctx)
	if err != nil {
		return err
	}
	if err := c.Show(status, func() {
		render(c.Out, status, view.Quote(ctx, c.API, status.Attention), windowOf(c), c.Bool("verbose"))
	}); err != nil {
		return err
	}
	if slices.ContainsFunc(status.Attention, func(n wire.Notice) bool { return n.Critical || c.Bool("strict") }) {
		return verb.Exit(exitUnwell)
	}
	return nil
}

// watch shows the status until the user ends it. Once it has had an answer, it outlasts restarts of the agent.
func watch(ctx context.Context, c *verb.Call) error {
	q := client.Query(ctx)
	q.WaitTime = longestFrame
	for answered := false; ; answered = true {
		next := time.After(shortestFrame)
		status, meta, err := c.API.Status()(q)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !answered:
			return err
		case err != nil:
			meta, next = &nomad.QueryMeta{}, time.After(longestFrame)
			draw(c, c.Err, func(out *screen.Screen) { out.Warn(c.API.Explain(err).Error()) })
		default:
			frame := func(out *screen.Screen) { render(out, status, nil, windowOf(c), c.Bool("verbose")) }
			if err := c.Show(status, func() { draw(c, c.Out, frame) }); err != nil {
				return err
			}
		}
		q.WaitIndex = meta.LastIndex
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}

func windowOf(c *verb.Call) (w window) {
	if fd, ok := screen.Terminal(c.Writer); ok {
		w.width, w.height, _ = term.GetSize(fd) // zero, if it has none
	}
	return w
}

// draw puts a frame in place of the last one on a terminal, and after it anywhere else.
func draw(c *verb.Call, out *screen.Screen, paint func(*screen.Screen)) {
	var frame bytes.Buffer
	paint(out.To(&frame))
	if !c.OnTerminal() {
		frame.WriteByte('\n')
		_, _ = frame.WriteTo(out) // the screen keeps the error
		return
	}
	// Writing over the old frame, rather than clearing it first, does not flicker.
	const home, eraseLine, eraseRest = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := bytes.Split(frame.Bytes(), []byte("\n"))
	if height := windowOf(c).height; height > 0 {
		lines = lines[:min(len(lines), height)]
	}
	_, _ = out.Write(slices.Concat([]byte(home), bytes.Join(lines, []byte(eraseLine+"\n")), []byte(eraseRest)))
}
