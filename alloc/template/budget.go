package template

import (
	"bytes"
	"context"
	"slices"
	"text/template"
	"text/template/parse"
	"time"
)

// The limits of one rendering.
const (
	maxBytes = 16 << 20 // of the output, a file that is read, and the result of any function
	maxItems = 1 << 20  // of a list or map that a function returns
	maxSteps = 2 << 20  // turns of a loop, and pieces of output
	maxDepth = 100      // of nested blocks and values, and of templates that call templates
	maxTime  = 5 * time.Second

	maxActions = 20_000 // in the text. The parser has no limit of its own, and would overflow the stack.
)

// These functions are called at both ends of every defined template. No template's text can name them.
const (
	enterFunction = "_enter"
	leaveFunction = "_leave"
)

// budget ends a rendering that runs away, which text/template has no means to do.
type budget struct {
	ctx      context.Context
	deadline time.Time
	steps    int
	depth    int
}

func newBudget(ctx context.Context) *budget {
	return &budget{ctx: ctx, deadline: time.Now().Add(maxTime)}
}

func (b *budget) step() error {
	b.steps++
	if b.steps > maxSteps || time.Now().After(b.deadline) {
		return refusef("it takes more than %v or %d steps: look for an endless loop", maxTime, maxSteps)
	}
	return b.ctx.Err()
}

func (b *budget) enter() (string, error) {
	b.depth++
	if b.depth > maxDepth {
		return "", refusef("templates call each other more than %d deep", maxDepth)
	}
	return "", nil
}

func (b *budget) leave() string {
	b.depth--
	return ""
}

// instrument makes every loop and every call of a template pass through the budget.
func (b *budget) instrument(t *template.Template) error {
	functions := template.FuncMap{enterFunction: b.enter, leaveFunction: b.leave}
	t.Funcs(functions)
	calls, err := parse.Parse("", "{{"+enterFunction+"}}{{"+leaveFunction+"}}", "", "", functions)
	if err != nil {
		return err
	}
	ends := calls[""].Root.Nodes
	for _, defined := range t.Templates() {
		if err := meterLoops(defined.Root, 0); err != nil {
			return err
		}
		defined.Root.Nodes = slices.Concat(ends[:1], defined.Root.Nodes, ends[1:])
	}
	return nil
}

// meterLoops starts each loop's body with an empty text, which is written, and so counted, like any other.
func meterLoops(list *parse.ListNode, depth int) error {
	if list == nil {
		return nil
	}
	if depth > maxDepth {
		return refusef("its blocks are nested more than %d deep", maxDepth)
	}
	for _, node := range list.Nodes {
		var branch *parse.BranchNode
		switch node := node.(type) {
		case *parse.IfNode:
			branch = &node.BranchNode
		case *parse.WithNode:
			branch = &node.BranchNode
		case *parse.RangeNode:
			branch = &node.BranchNode
			branch.List.Nodes = slices.Insert(branch.List.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
		default:
			continue
		}
		for _, inner := range []*parse.ListNode{branch.List, branch.ElseList} {
			if err := meterLoops(inner, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

type meteredWriter struct {
	budget *budget
	output *bytes.Buffer
}

func (w meteredWriter) Write(p []byte) (int, error) {
	if w.output.Len()+len(p) > maxBytes {
		return 0, refusef("its output is larger than %d MB", maxBytes>>20)
	}
	if err := w.budget.step(); err != nil {
		return 0, err
	}
	return w.output.Write(p)
}
