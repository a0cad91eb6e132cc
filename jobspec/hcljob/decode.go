package hcljob

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"caravan/internal/suggest"
	"caravan/jobspec/expr"
)

// block is a block of the file, or one copy of a dynamic block, with the names that are defined inside it.
type block struct {
	*hclsyntax.Block
	scope *hcl.EvalContext
}

// decodeStruct fills a struct from a block.
func (d *decoder) decodeStruct(b block, path string, target reflect.Value) {
	structs := []reflect.Value{target}
	irregular := dialectOf(target.Addr().Interface())
	if irregular.extra != nil {
		structs = append(structs, reflect.ValueOf(irregular.extra).Elem())
	}
	labels, slots := d.slotsOf(structs...)
	if d.hasLabels(b.Block, len(labels)) {
		for i, label := range labels {
			d.assign(cty.StringVal(b.Labels[i]), label, b.Type, b.TypeRange)
		}
	}
	d.decodeAttributes(b, path, slots)
	d.decodeBlocks(b, path, slots)
	if irregular.finish != nil {
		d.report(irregular.finish(b.TypeRange))
	}
}

func (d *decoder) hasLabels(b *hclsyntax.Block, want int) bool {
	if len(b.Labels) != want {
		d.errorf(b.TypeRange, "this block is written %s%s { ... }", b.Type, strings.Repeat(` "NAME"`, want))
	}
	return len(b.Labels) == want
}

// labelsFit bounds the labels of any block, since they are repeated in the path of all that it holds.
func (d *decoder) labelsFit(b *hclsyntax.Block) bool {
	const maxLabels = 8
	tooLong := func(label string) bool { return len(label) > expr.MaxName }
	if len(b.Labels) > maxLabels || slices.ContainsFunc(b.Labels, tooLong) {
		d.errorf(b.TypeRange, "a block has at most %d labels, of at most %d bytes each", maxLabels, expr.MaxName)
		return false
	}
	return true
}

func (d *decoder) decodeAttributes(b block, path string, slots map[string]slot) {
	for _, attribute := range attributesOf(b.Body) {
		name := attribute.Name
		switch s, known := slots[name]; {
		case !known:
			d.errorf(attribute.NameRange, "unknown setting %q in %s%s", name, b.Type, suggest.Lazy(name, maps.Keys(slots)))
		case s.isBlock && !holdsText(s.value.Type()):
			d.errorf(attribute.NameRange, "%s is a block: write %s { ... }, without =", name, name)
		default:
			d.result.Positions[join(path, name)] = attribute.NameRange
			if value, ok := d.value(attribute.Expr, b.scope); ok {
				d.assign(value, s.value, name, attribute.Expr.Range())
			}
		}
	}
	for name, s := range slots {
		if s.required && b.Body.Attributes[name] == nil {
			d.errorf(b.TypeRange, "%s needs the setting %q", b.Type, name)
		}
	}
}

func (d *decoder) decodeBlocks(parent block, path string, slots map[string]slot) {
	for b := range d.blocksIn(parent) {
		switch s, known := slots[b.Type]; {
		case !known:
			d.errorf(b.TypeRange, "unknown block %q in %s%s", b.Type, parent.Type, suggest.Lazy(b.Type, maps.Keys(slots)))
		case !s.isBlock:
			d.errorf(b.TypeRange, "%s is not a block: write %s = ...", b.Type, b.Type)
		default:
			d.decodeBlock(b, join(path, b.Type), s.value)
		}
	}
}

// decodeBlock adds one block to a field: a list or map of structs, a single struct, or a map of values.
func (d *decoder) decodeBlock(b block, path string, target reflect.Value) {
	first, repeated := d.result.Positions[path]
	if !repeated {
		d.result.Positions[path] = b.TypeRange
	}
	t := target.Type()
	switch {
	case t.Kind() == reflect.Slice:
		target.Set(reflect.Append(target, d.decodeElement(b, path, target.Len(), t.Elem())))
	case t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Pointer:
		if target.IsNil() {
			target.Set(reflect.MakeMap(t))
		}
		element := d.decodeElement(b, path, 0, t.Elem())
		target.SetMapIndex(reflect.ValueOf(strings.Join(b.Labels, "")), element)
	case !target.IsNil():
		d.errorf(b.TypeRange, "%s may appear once here, and is already on line %d", b.Type, first.Start.Line)
	case t.Kind() == reflect.Pointer:
		target.Set(reflect.New(t.Elem()))
		d.decodeStruct(b, path, target.Elem())
	case !d.hasLabels(b.Block, 0):
	case holdsText(t):
		d.decodeText(b, target)
	default:
		target.Set(reflect.ValueOf(d.freeForm(b.Body, b.scope)))
	}
}

// decodeElement decodes one of several blocks of a kind. Its path has its label or, lacking one, its index.
func (d *decoder) decodeElement(b block, path string, index int, t reflect.Type) reflect.Value {
	if len(b.Labels) > 0 {
		path = fmt.Sprintf("%s[%q]", path, b.Labels[0])
	} else {
		path = fmt.Sprintf("%s[%d]", path, index)
	}
	d.result.Positions[path] = b.TypeRange
	element := reflect.New(t).Elem()
	d.decodeStruct(b, path, allocate(element))
	return element
}

// decodeText fills a map such as env, whose keys are the author's own.
func (d *decoder) decodeText(b block, target reflect.Value) {
	target.Set(reflect.MakeMap(target.Type()))
	for _, inner := range b.Body.Blocks {
		d.errorf(inner.TypeRange, "%s holds no blocks: write %s = ...", b.Type, inner.Type)
	}
	for _, attribute := range attributesOf(b.Body) {
		value, ok := d.value(attribute.Expr, b.scope)
		if ok && value.IsNull() {
			d.errorf(attribute.Expr.Range(), `%s cannot be null; use "" or leave it out`, attribute.Name)
		} else if ok {
			element := reflect.New(target.Type().Elem()).Elem()
			d.assign(value, element, attribute.Name, attribute.Expr.Range())
			target.SetMapIndex(reflect.ValueOf(attribute.Name), element)
		}
	}
}

// allocate returns the value itself or, for a pointer, a new value that it now points to.
func allocate(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	v.Set(reflect.New(v.Type().Elem()))
	return v.Elem()
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
