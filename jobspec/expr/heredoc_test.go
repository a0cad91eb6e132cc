package expr

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"
)

// outcome says what a parse has given: its errors, or else the value and place of each attribute.
func outcome(body *hclsyntax.Body, diags hcl.Diagnostics) string {
	if diags.HasErrors() {
		return fmt.Sprint(diags.Errs())
	}
	scope := &hcl.EvalContext{Variables: map[string]cty.Value{"v": cty.StringVal("value")}}
	var text strings.Builder
	for _, name := range []string{"a", "b"} {
		attribute := body.Attributes[name]
		value, diags := attribute.Expr.Value(scope)
		fmt.Fprintf(&text, "%#v %v %#v\n", value, diags.Errs(), attribute.SrcRange)
	}
	return text.String()
}

func TestAHeredocIsJoinedAsHCLWouldJoinIt(t *testing.T) {
	common := []string{"\n", "\n", "\n  ", "\n    ", " ", "\t", "word", "$", "%", "$x", "$${v}", "%%{v}", "${v}", "${ 1 +\n2 }", `\n`, `"`}
	rare := []string{
		"\r\n", "\r", "\u00a0", "\u0301", "é", "\ufeff", "\xff", "~", "${~v}", "${v~}", "%{if true}", "%{endif}", "${", "}", "${unknown}",
		`${"in ${v}"}`, "${{k=v}.k}", "${<<-IN\n  inner\n  text\nIN\n}",
	}
	content := rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom(common), rapid.SampledFrom(common), rapid.SampledFrom(rare)), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		opener := rapid.SampledFrom([]string{"<<END\n", "<<-END\n", "<<-END\n  ", "<<-END\r\n"}).Draw(t, "opener")
		compareWithHCL(t, opener, strings.Join(content.Draw(t, "content"), ""))
	})
}

// The body of a directive starts at the same byte as the heredoc that opens it.
func TestAHeredocInADirectiveLeavesWhatFollowsIt(t *testing.T) {
	compareWithHCL(t, "<<END\n", "%{if true}${<<IN\ninner\nIN\n}after%{endif}")
}

func compareWithHCL(t rapid.TB, opener, content string) {
	source := []byte("a = " + opener + content + "\n  END\nb = v\n")
	tokens, _ := hclsyntax.LexConfig(source, "f", hcl.InitialPos)
	file, diags := hclsyntax.ParseConfig(source, "f", hcl.InitialPos)
	if got, want := outcome(parseConfig("f", source, tokens, 1)), outcome(file.Body.(*hclsyntax.Body), diags); got != want {
		t.Fatalf("%q gives\n%s\nand HCL\n%s", source, got, want)
	}
}
