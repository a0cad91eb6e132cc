package expr

import (
	"errors"
	"maps"

	"github.com/hashicorp/go-cty-funcs/cidr"
	"github.com/hashicorp/go-cty-funcs/crypto"
	"github.com/hashicorp/go-cty-funcs/encoding"
	"github.com/hashicorp/go-cty-funcs/filesystem"
	"github.com/hashicorp/go-cty-funcs/uuid"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// functions returns all that a job file may call. Those that can do far more work than the size of their
// arguments pay an estimate in advance.
func functions(files map[string]function.Function, b *budget) map[string]function.Function {
	all := map[string]function.Function{
		"abs":             stdlib.AbsoluteFunc,
		"base64decode":    encoding.Base64DecodeFunc,
		"base64encode":    encoding.Base64EncodeFunc,
		"basename":        filesystem.BasenameFunc,
		"bcrypt":          b.prepaid(crypto.BcryptFunc, bcryptCost),
		"can":             tryfunc.CanFunc,
		"ceil":            stdlib.CeilFunc,
		"chomp":           stdlib.ChompFunc,
		"chunklist":       stdlib.ChunklistFunc,
		"cidrhost":        cidr.HostFunc,
		"cidrnetmask":     cidr.NetmaskFunc,
		"cidrsubnet":      cidr.SubnetFunc,
		"cidrsubnets":     cidr.SubnetsFunc,
		"coalesce":        stdlib.CoalesceFunc,
		"coalescelist":    stdlib.CoalesceListFunc,
		"compact":         stdlib.CompactFunc,
		"concat":          stdlib.ConcatFunc,
		"contains":        stdlib.ContainsFunc,
		"convert":         b.prepaid(typeexpr.ConvertFunc, b.convertCost),
		"csvdecode":       b.prepaid(stdlib.CSVDecodeFunc, csvCost),
		"dirname":         filesystem.DirnameFunc,
		"distinct":        b.prepaid(stdlib.DistinctFunc, b.distinctCost),
		"element":         stdlib.ElementFunc,
		"flatten":         stdlib.FlattenFunc,
		"floor":           stdlib.FloorFunc,
		"format":          b.prepaid(stdlib.FormatFunc, b.formatCost),
		"formatdate":      stdlib.FormatDateFunc,
		"formatlist":      b.prepaid(stdlib.FormatListFunc, b.formatListCost),
		"indent":          b.prepaid(stdlib.IndentFunc, indentCost),
		"index":           stdlib.IndexFunc,
		"join":            b.prepaid(stdlib.JoinFunc, joinCost),
		"jsondecode":      b.prepaid(stdlib.JSONDecodeFunc, jsonCost),
		"jsonencode":      stdlib.JSONEncodeFunc,
		"keys":            stdlib.KeysFunc,
		"length":          stdlib.LengthFunc,
		"log":             stdlib.LogFunc,
		"lookup":          stdlib.LookupFunc,
		"lower":           stdlib.LowerFunc,
		"max":             stdlib.MaxFunc,
		"md5":             crypto.Md5Func,
		"merge":           stdlib.MergeFunc,
		"min":             stdlib.MinFunc,
		"parseint":        b.prepaid(stdlib.ParseIntFunc, parseIntCost),
		"pow":             stdlib.PowFunc,
		"range":           stdlib.RangeFunc,
		"regex_replace":   b.prepaid(stdlib.RegexReplaceFunc, b.regexCost),
		"replace":         b.prepaid(stdlib.ReplaceFunc, replaceCost),
		"reverse":         stdlib.ReverseFunc,
		"rsadecrypt":      b.prepaid(crypto.RsaDecryptFunc, rsaCost),
		"setintersection": b.onSets(stdlib.SetIntersectionFunc),
		"setproduct":      b.prepaid(stdlib.SetProductFunc, b.productCost),
		"setunion":        b.onSets(stdlib.SetUnionFunc),
		"sha1":            crypto.Sha1Func,
		"sha256":          crypto.Sha256Func,
		"sha512":          crypto.Sha512Func,
		"signum":          stdlib.SignumFunc,
		"slice":           stdlib.SliceFunc,
		"sort":            stdlib.SortFunc,
		"split":           b.prepaid(stdlib.SplitFunc, splitCost),
		"strlen":          stdlib.StrlenFunc,
		"strrev":          stdlib.ReverseFunc,
		"substr":          stdlib.SubstrFunc,
		"timeadd":         stdlib.TimeAddFunc,
		"title":           stdlib.TitleFunc,
		"trim":            b.prepaid(stdlib.TrimFunc, trimCost),
		"trimprefix":      stdlib.TrimPrefixFunc,
		"trimspace":       stdlib.TrimSpaceFunc,
		"trimsuffix":      stdlib.TrimSuffixFunc,
		"try":             tryfunc.TryFunc,
		"upper":           stdlib.UpperFunc,
		"urlencode":       encoding.URLEncodeFunc,
		"uuidv4":          uuid.V4Func,
		"uuidv5":          uuid.V5Func,
		"values":          stdlib.ValuesFunc,
		"yamldecode":      b.prepaid(yaml.YAMLDecodeFunc, yamlCost),
		"yamlencode":      yaml.YAMLEncodeFunc,
		"zipmap":          stdlib.ZipmapFunc,
	}
	maps.Copy(all, files)
	return all
}

// fileFunctions returns the functions that learn something about the machine.
func fileFunctions(dir string) map[string]function.Function {
	return map[string]function.Function{
		"abspath":    filesystem.AbsPathFunc,
		"file":       filesystem.MakeFileFunc(dir, false),
		"filebase64": filesystem.MakeFileFunc(dir, true),
		"fileexists": filesystem.MakeFileExistsFunc(dir),
		"fileset":    filesystem.MakeFileSetFunc(dir),
		"pathexpand": filesystem.PathExpandFunc,
	}
}

func refusedFileFunctions() map[string]function.Function {
	refused := function.New(&function.Spec{
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType},
		Type: func([]cty.Value) (cty.Type, error) {
			return cty.NilType, errors.New("files cannot be read through the API; pass the content as a variable")
		},
	})
	all := fileFunctions("")
	for name := range all {
		all[name] = refused
	}
	return all
}

// prepaid returns f, made to pay an estimate before it does anything. The estimate sees only known arguments.
func (b *budget) prepaid(f function.Function, estimate func(args []cty.Value) work) function.Function {
	return function.New(&function.Spec{
		Params:   f.Params(),
		VarParam: f.VarParam(),
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if !cty.TupleVal(args).IsWhollyKnown() || !b.spend(estimate(args)) {
				return cty.DynamicVal, nil
			}
			return f.Call(args)
		},
	})
}

// onSets returns a function of sets that pays before its arguments become sets. HCL would convert them first.
func (b *budget) onSets(f function.Function) function.Function {
	anySet := cty.Set(cty.DynamicPseudoType)
	converting := function.New(&function.Spec{
		VarParam: &function.Parameter{Name: "sets", Type: cty.DynamicPseudoType},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (_ cty.Value, err error) {
			sets := make([]cty.Value, len(args))
			for i, arg := range args {
				sets[i], err = convert.Convert(arg, anySet)
				if err != nil {
					return cty.NilVal, function.NewArgError(i, err)
				}
			}
			return f.Call(sets)
		},
	})
	return b.prepaid(converting, func(args []cty.Value) work { return b.size(cty.TupleVal(args)) * sortWeight(anySet) })
}
