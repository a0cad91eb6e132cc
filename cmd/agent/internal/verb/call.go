package verb

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/internal/text"
	"caravan/model"
)

// Call is one use of a verb: its flags and arguments, its agent and its user.
type Call struct {
	*cli.Command

	API      *client.Client
	Out, Err *screen.Screen

	answers   *bufio.Reader
	inputUsed bool
}

func newCall(cmd *cli.Command) (*Call, error) {
	api, err := client.New(cmd)
	if err != nil {
		return nil, err
	}
	open := func(out io.Writer) *screen.Screen {
		return screen.New(out, cmd.Bool("force-color") || !cmd.Bool("no-color") && screen.WantsColour(out))
	}
	return &Call{
		Command: cmd, API: api,
		Out: open(cmd.Writer), Err: open(cmd.ErrWriter),
		answers: bufio.NewReader(cmd.Reader),
	}, nil
}

// Arg returns the argument at a position, or "" if there is none.
func (c *Call) Arg(position int) string { return c.Args().Get(position) }

// Misusef returns an error that also says how the command is called.
func (c *Call) Misusef(format string, args ...any) error {
	return Misuse(c.Command, fmt.Errorf(format, args...))
}

// Unused returns an error if the user has given one of some flags, which the command has no use for in this case.
// The case reads as in "for one job".
func (c *Call) Unused(inCase string, flags ...string) error {
	if given := givenOf(c.Command, flags); len(given) > 0 {
		return c.Misusef("%s cannot be used %s", strings.Join(given, " and "), inCase)
	}
	return nil
}

// ID returns as much of an ID as the user wants to see.
func (c *Call) ID(id string) string {
	if c.Bool("verbose") {
		return id
	}
	return model.Short(id)
}

// OnTerminal reports whether the output goes to a person rather than to a program.
func (c *Call) OnTerminal() bool {
	_, ok := screen.Terminal(c.Writer)
	return ok
}

// WantsData reports whether the user asked for JSON or a template.
func (c *Call) WantsData() bool { return c.Bool("json") || c.IsSet("t") }

// Data prints a value through the user's template, or else as JSON.
func (c *Call) Data(value any) error {
	switch {
	case c.IsSet("t") && c.Bool("json"):
		return c.Misusef("-json and -t cannot be used together")
	case c.IsSet("t"):
		return c.Out.Template(c.String("t"), value)
	default:
		return c.Out.JSON(value)
	}
}

// Show prints a value as [Call.Data] does if the user asked for that, and otherwise calls render.
func (c *Call) Show(value any, render func()) error {
	if c.WantsData() {
		return c.Data(value)
	}
	render()
	return nil
}

// List reads the page of a list that the flags of [Paged] select, and says how to get the next.
func List[T any](ctx context.Context, c *Call, read client.Reader[[]T]) ([]T, error) {
	q := client.Query(ctx)
	q.Filter, q.PerPage, q.NextToken = c.String("filter"), int32(min(c.Uint64("per-page"), math.MaxInt32)), c.String("page-token")
	items, meta, err := read(q)
	if err != nil {
		return nil, err
	}
	if meta.NextToken != "" {
		c.Err.Printf("There is more. For the next page, add: -page-token %q\n", meta.NextToken)
	}
	return items, nil
}

// Content prints a stored text exactly, so that it can be saved or piped, except that a terminal gets it escaped.
func (c *Call) Content(stored string) {
	if c.OnTerminal() {
		c.Out.Printf("%s\n", screen.Prose(strings.TrimSuffix(stored, "\n")))
		return
	}
	_, _ = io.WriteString(c.Out, stored) // the screen keeps the error
}

// Input returns the contents of a file or, for "-", of the standard input, if that is at most limit bytes.
func (c *Call) Input(ctx context.Context, path string, limit int64) ([]byte, error) {
	var source io.Reader = c.answers
	switch {
	case path == "-" && c.inputUsed: // a second read would get nothing, which could pass for an empty value
		return nil, c.Misusef(`only one "-" can be read from the standard input`)
	case path == "-":
		c.inputUsed = true
	default:
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	data, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(source, limit+1)) })
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, screen.Bytes(limit))
	}
	return data, err
}

// Text is [Call.Input] for a file that a person writes. It gives the same text however the file was saved.
func (c *Call) Text(ctx context.Context, path string, limit int64) ([]byte, error) {
	file, err := c.Input(ctx, path, limit)
	if err != nil {
		return nil, err
	}
	return text.Decode(path, file)
}

// Ask returns the user's answer to a question, or "" if the input has ended.
func (c *Call) Ask(ctx context.Context, question string) (string, error) {
	c.Err.Printf("%s ", question)
	line, err := interruptibly(ctx, func() (string, error) { return c.answers.ReadString('\n') })
	if errors.Is(err, io.EOF) {
		c.Err.Printf("\n")
		err = nil
	}
	return strings.TrimSpace(line), err
}

// Confirm returns an error unless the user gave -yes or now agrees.
func (c *Call) Confirm(ctx context.Context, question string) error {
	if c.Bool("yes") {
		return nil
	}
	answer, err := c.Ask(ctx, question+" [y/N]")
	if err != nil || strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes") {
		return err
	}
	return errors.New("not confirmed: answer y, or pass -yes")
}

// interruptibly abandons a read of the standard input, which cannot be cancelled, when the user presses Ctrl-C.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
