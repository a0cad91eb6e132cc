package template

import (
	"reflect"
	"slices"
)

// A variable's item has to be a struct, for .Value and .Key, and text/template would refuse it where a function takes
// a string. Worse, a function that takes anything would quietly find it equal to nothing, or read it as 0. So each
// function is declared to take anything in place of a string, list or map, and is handed the plain value.

// loosened returns the type of a function with those parameters widened.
func loosened(function reflect.Type) reflect.Type {
	in := slices.Collect(function.Ins())
	for i, parameter := range in {
		in[i] = loosenedParameter(parameter)
		if function.IsVariadic() && i == len(in)-1 {
			in[i] = reflect.SliceOf(loosenedParameter(parameter.Elem()))
		}
	}
	return reflect.FuncOf(in, slices.Collect(function.Outs()), function.IsVariadic())
}

func loosenedParameter(parameter reflect.Type) reflect.Type {
	switch parameter {
	case reflect.TypeFor[string](), reflect.TypeFor[[]any](), reflect.TypeFor[map[string]any]():
		return reflect.TypeFor[any]()
	default:
		return parameter
	}
}

// plainArguments turns the arguments of a loosened function into those of the real one, with variadic ones spread out.
func plainArguments(name string, function reflect.Type, loose []reflect.Value) ([]reflect.Value, error) {
	args, last := loose, function.NumIn()-1
	if function.IsVariadic() {
		args = slices.Clone(loose[:last])
		for _, arg := range loose[last].Seq2() {
			args = append(args, arg)
		}
	}
	for i, arg := range args {
		wanted := function.In(min(i, last))
		if function.IsVariadic() && i >= last {
			wanted = wanted.Elem()
		}
		if arg.Kind() != reflect.Interface || wanted.Kind() == reflect.Interface && handsOn(name) {
			continue
		}
		switch value := fitTo(wanted, plain(arg.Interface())); {
		case value == nil && wanted.Kind() != reflect.String:
			args[i] = reflect.Zero(wanted)
		case value == nil || !reflect.TypeOf(value).AssignableTo(wanted):
			return nil, refusef("argument %d of %s is of the wrong type: want %s, got %T", i+1, name, wanted, value)
		default:
			args[i] = reflect.ValueOf(value)
		}
	}
	return args, nil
}

// handsOn reports whether a function gives its arguments back to the template, which may then ask an item for its .Value.
func handsOn(name string) bool {
	switch name {
	case "executeTemplate", "sprig_dict", "sprig_set", "sprig_list", "sprig_tuple", "sprig_append", "sprig_push",
		"sprig_prepend", "sprig_mustAppend", "sprig_mustPush", "sprig_mustPrepend", "sprig_ternary":
		return true
	default:
		return false
	}
}

// plain returns an item as its text, and a variable as a map of texts.
func plain(value any) any {
	switch value := value.(type) {
	case item:
		return value.Value
	case items:
		return value.ItemsMap()
	default:
		return value
	}
}

// fitTo turns a list or map of one type, such as a service's tags, into the one of any values that a function takes.
func fitTo(wanted reflect.Type, value any) any {
	v := reflect.ValueOf(value)
	switch {
	case value == nil || v.Type().AssignableTo(wanted):
	case wanted.Kind() == reflect.Slice && v.Kind() == reflect.Slice:
		return elements(value)
	case wanted.Kind() == reflect.Map && v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		byText := make(map[string]any, v.Len())
		for key, inner := range v.Seq2() {
			byText[key.String()] = inner.Interface()
		}
		return byText
	}
	return value
}
