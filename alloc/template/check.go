package template

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"regexp/syntax"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"caravan/alloc/confine"
	"caravan/alloc/vault"
	"caravan/model"
)

// Check finds what is wrong with a template on every node, so that a job can be refused when it is submitted. It takes
// the template as the job has it. It renders nothing, so its time is in proportion to the length of the text.
//
// A call that fails whenever it is reached is an error. A variable that the task may not read is only a warning, since
// it may yet be shared.
func Check(spec model.Template, task model.Workload, vaults Vaults) (warnings []string, err error) {
	if err := confine.Check(task.Task, spec.Destination, true); err != nil {
		return nil, err
	}
	if spec.Data == "" {
		return nil, confine.Check(task.Task, spec.Source, true)
	}
	if spec.Env && !strings.Contains(spec.Data, cmp.Or(spec.LeftDelim, "{{")) {
		_, err := parseEnv([]byte(spec.Data))
		return nil, err
	}
	c := newChecker(task, vaults)
	if err := c.check(spec); err != nil {
		return nil, err
	}
	return c.sortedWarnings(), nil
}

// Vaults is what a check knows of where a task's secrets will come from. The zero value is for an unknown cluster.
type Vaults struct {
	// WhyStandIns is empty unless variables stand in for the task's secrets, on some node or all.
	WhyStandIns string
	// Unexpected is set if the cluster has a Vault all the same, so that the job's author may be counting on it.
	Unexpected bool
}

func byName(a, b *template.Template) int { return cmp.Compare(a.Name(), b.Name()) }

// checker looks at each call in a parsed template.
type checker struct {
	*rendering
	functions template.FuncMap
	vaults    Vaults
	warnings  map[string]bool
	// onCall, unless it is nil, is shown each call. A value that is piped in is the last argument.
	onCall func(function string, args []parse.Node)
}

func newChecker(task model.Workload, vaults Vaults) *checker {
	r := &rendering{task: &Task{Workload: task}, budget: newBudget(context.Background())}
	return &checker{rendering: r, vaults: vaults, warnings: map[string]bool{}}
}

func (c *checker) sortedWarnings() []string { return slices.Sorted(maps.Keys(c.warnings)) }

func (c *checker) check(spec model.Template) (err error) {
	c.functions, err = c.parse(spec.Data, &spec)
	if err != nil {
		return err
	}
	for _, defined := range slices.SortedFunc(slices.Values(c.parsed.Templates()), byName) {
		if err := c.walk(defined.Root); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) walk(node parse.Node) error {
	var children []parse.Node
	switch n := node.(type) {
	case *parse.ListNode:
		if n != nil {
			children = n.Nodes
		}
	case *parse.ActionNode:
		children = []parse.Node{n.Pipe}
	case *parse.ChainNode:
		children = []parse.Node{n.Node}
	case *parse.IfNode:
		children = []parse.Node{n.Pipe, n.List, n.ElseList}
	case *parse.RangeNode:
		children = []parse.Node{n.Pipe, n.List, n.ElseList}
	case *parse.WithNode:
		children = []parse.Node{n.Pipe, n.List, n.ElseList}
	case *parse.TemplateNode:
		if c.parsed.Lookup(n.Name) == nil {
			return c.errorAt(n, fmt.Errorf("template %q is not defined", n.Name))
		}
		children = []parse.Node{n.Pipe}
	case *parse.IdentifierNode: // a function that is an argument is called with none of its own
		return c.call(n, nil)
	case *parse.PipeNode:
		if n != nil {
			return c.pipeline(n.Cmds)
		}
	}
	return c.walkAll(children)
}

func (c *checker) walkAll(nodes []parse.Node) error {
	for _, node := range nodes {
		if err := c.walk(node); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) pipeline(commands []*parse.CommandNode) error {
	var piped []parse.Node // the last argument of each command but the first
	for _, command := range commands {
		operands := command.Args
		if function, ok := operands[0].(*parse.IdentifierNode); ok {
			operands = operands[1:]
			if err := c.call(function, slices.Concat(operands, piped)); err != nil {
				return err
			}
		}
		if err := c.walkAll(operands); err != nil {
			return err
		}
		piped = []parse.Node{command}
		if text, ok := command.Args[0].(*parse.StringNode); ok {
			piped = []parse.Node{text}
		}
	}
	return nil
}

func (c *checker) call(function *parse.IdentifierNode, args []parse.Node) error {
	if c.functions[function.Ident] == nil { // it is built into text/template
		return nil
	}
	if c.onCall != nil {
		c.onCall(function.Ident, args)
	}
	err := checkArguments(reflect.TypeOf(c.functions[function.Ident]), args)
	if err == nil && len(args) > 0 {
		err = c.checkLiteral(function.Ident, args)
	}
	if err != nil {
		return c.errorAt(function, fmt.Errorf("%s: %w", function.Ident, err))
	}
	return nil
}

// checkArguments holds the number of arguments, and the types of those that are written out, against a function's.
func checkArguments(function reflect.Type, args []parse.Node) error {
	fixed, atLeast := function.NumIn(), ""
	if function.IsVariadic() {
		fixed, atLeast = fixed-1, "at least "
	}
	if len(args) < fixed || len(args) > fixed && !function.IsVariadic() {
		return fmt.Errorf("wrong number of arguments: want %s%d, got %d", atLeast, fixed, len(args))
	}
	for i, arg := range args[:fixed] {
		wanted := function.In(i).Kind()
		isText, isNumber := arg.Type() == parse.NodeString, arg.Type() == parse.NodeNumber
		if isText && wanted != reflect.String && wanted != reflect.Interface || isNumber && wanted == reflect.String {
			return fmt.Errorf("argument %d is of the wrong type: want %s, got %s", i+1, function.In(i), arg)
		}
	}
	return nil
}

// checkLiteral parses a query or a pattern that is written out, as its function will.
func (c *checker) checkLiteral(function string, args []parse.Node) (err error) {
	arg := args[0]
	if function == "nomadService" {
		arg = args[len(args)-1]
	}
	literal, ok := arg.(*parse.StringNode)
	if !ok {
		if writes := function == "pkiCert" || function == "secret" && len(args) > 1; writes && c.vaults.WhyStandIns != "" {
			c.warnings[fmt.Sprintf("%s with arguments needs a real Vault, but %s: nothing is written, issued or renewed", function, c.vaults.WhyStandIns)] = true
		}
		return nil
	}
	switch function {
	case "service":
		_, err = parseServiceQuery(literal.Text)
	case "nomadService":
		_, err = parseNomadQuery(literal.Text)
	case "services", "nomadServices", "nodes":
		_, _, err = placeOf(literal.Text)
	case "regexMatch", "regexReplaceAll":
		_, err = syntax.Parse(literal.Text, syntax.Perl)
	case "file":
		err = confine.Check(c.task.Task, literal.Text, true)
	case "nomadVar", "nomadVarExists":
		c.checkVariable(literal.Text)
	case "secret", "secrets", "pkiCert":
		var query vault.Query
		query, err = queryOf(function, literal.Text, args[1:])
		if err == nil {
			c.checkSecret(query)
		}
	}
	return err
}

// queryOf returns the query that a call makes, as far as its arguments are written out.
func queryOf(function, path string, args []parse.Node) (vault.Query, error) {
	arguments := convert(args, func(arg parse.Node) string {
		if literal, ok := arg.(*parse.StringNode); ok {
			return literal.Text
		}
		return ""
	})
	query, err := vault.NewQuery(path, arguments...)
	switch function {
	case "secrets":
		query.Operation = vault.List
	case "pkiCert":
		query.Operation = vault.Write
	}
	return query, err
}

func (c *checker) checkVariable(query string) {
	if key, refusal := c.exactKey(query); refusal != nil {
		c.warnings[refusal.Error()] = true
	} else if !c.task.MayRead(key) {
		c.warnings[fmt.Sprintf("the task may not read the variable %s unless that is shared with its job, and waits until it is: run `%s`",
			key.Path, model.ShareCommand(c.task.Job, key.Path))] = true
	}
}

func (c *checker) checkSecret(query vault.Query) {
	if c.vaults.WhyStandIns == "" {
		return
	}
	path, _ := standInPath(query)
	if lack := needsRealVault(query); lack != "" {
		c.warnings[fmt.Sprintf("%s needs a real Vault, but %s: %s, and the variable %s is read as it is",
			query.Path, c.vaults.WhyStandIns, lack, path)] = true
	} else if c.vaults.Unexpected {
		c.warnings[fmt.Sprintf("%s is read from the variable %s and not from Vault, since %s", query.Path, path, c.vaults.WhyStandIns)] = true
	}
	c.checkVariable(path)
}

func (c *checker) errorAt(node parse.Node, err error) error {
	place, _ := c.parsed.ErrorContext(node)
	return fmt.Errorf("%s: %w", place, err)
}
