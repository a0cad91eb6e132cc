package structdiff

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// object is a struct reduced to text.
type object struct {
	fields   map[string]string
	sets     map[string]map[string]string // each word maps to itself
	children map[string][]*object
}

// String returns the whole content, so that only equal objects print alike.
func (o *object) String() string { return fmt.Sprintf("%q %q %v", o.fields, o.sets, o.children) }

// identity tells blocks of one kind apart, so that a changed one shows as edited.
func (o *object) identity() string {
	return cmp.Or(o.fields["Name"], o.fields["Label"], o.fields["DestPath"], o.fields["LTarget"], o.fields["Volume"])
}

// flatten reduces a struct, or a pointer to one, to the fields that an author can set.
func flatten(v reflect.Value, skip ...string) *object {
	v = reflect.Indirect(v)
	if !v.IsValid() {
		return nil
	}
	o := &object{fields: map[string]string{}, sets: map[string]map[string]string{}, children: map[string][]*object{}}
	for field, value := range v.Fields() {
		_, written := field.Tag.Lookup("hcl")
		if (written || field.Name == "Stop" || field.Name == "Identity") && !slices.Contains(skip, field.Name) {
			o.add(field.Name, reflect.Indirect(value))
		}
	}
	return o
}

func (o *object) add(name string, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		o.children[name] = []*object{flatten(v)}
	case kind != reflect.Slice && kind != reflect.Map:
		o.addText(name, v)
	case v.Len() == 0:
	case isBlock(v.Type().Elem()):
		for _, element := range v.Seq2() {
			o.children[singular(name)] = append(o.children[singular(name)], flatten(element))
		}
	case v.Type().Elem().Kind() == reflect.Interface:
		free := &object{fields: map[string]string{}}
		for key, value := range v.Seq2() {
			free.addText(key.String(), value)
		}
		o.children[name] = []*object{free}
	case kind == reflect.Slice && isSet(name):
		o.sets[name] = map[string]string{}
		for _, word := range v.Seq2() {
			o.sets[name][word.String()] = word.String()
		}
	default:
		o.addText(name, v)
	}
}

// addText adds a value as fields with names such as Meta[owner] and args[0].
func (o *object) addText(name string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Invalid:
	case reflect.Interface:
		o.addText(name, v.Elem())
	case reflect.Map, reflect.Slice:
		for key, element := range v.Seq2() {
			o.addText(fmt.Sprintf("%s[%v]", name, key), element)
		}
	case reflect.Float64:
		o.fields[name] = strconv.FormatFloat(v.Float(), 'f', -1, 64)
	default:
		if text := fmt.Sprint(v); text != "" {
			o.fields[name] = text
		} else if strings.HasSuffix(name, "]") {
			o.fields[name] = `""` // an empty argument or variable is not a missing one
		}
	}
}

func isBlock(t reflect.Type) bool { return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer }

func isSet(field string) bool {
	switch field {
	case "Datacenters", "Tags", "CanaryTags", "MetaRequired", "MetaOptional", "Specs":
		return true
	}
	return false
}

// singular names one block of a list as Nomad does.
func singular(list string) string {
	switch list {
	case "ReservedPorts":
		return "Static Port"
	case "DynamicPorts":
		return "Dynamic Port"
	}
	if stem, found := strings.CutSuffix(list, "ies"); found {
		return stem + "y"
	}
	return strings.TrimSuffix(list, "s")
}
