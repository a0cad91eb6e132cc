package expr

import (
	"fmt"
	"maps"
	"math"
	"slices"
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
	for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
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

// FuzzHeredoc holds that any content gives the same values, places and errors as it does with HCL's parser alone.
func FuzzHeredoc(f *testing.F) {
	for _, content := range []string{
		"  plain\n\n    text", "  ${v} $${v} %%{v} $x 5%\n  ${ 1 +\n2 }", "%{if true}a%{endif}\n${~v~}", "${<<-IN\n  inner\nIN\n}",
		"\t é\u00a0\r\n\ufeff", "one\nEND\nc = <<END\ntwo", "${unknown} ${",
	} {
		f.Add(false, content)
		f.Add(true, content)
	}
	f.Fuzz(func(t *testing.T, indented bool, content string) {
		opener := map[bool]string{false: "<<END\n", true: "<<-END\n"}[indented]
		tokens, _ := hclsyntax.LexConfig([]byte("a = "+opener+content), "f", hcl.InitialPos)
		if NewSandbox().admit("f", nil, tokens).HasErrors() {
			t.Skip("neither parser would be shown it")
		}
		compareWithHCL(t, opener, content)
	})
}

func compareWithHCL(t rapid.TB, opener, content string) {
	source := []byte("a = " + opener + content + "\n  END\nb = v\n")
	tokens, _ := hclsyntax.LexConfig(source, "f", hcl.InitialPos)
	file, diags := hclsyntax.ParseConfig(source, "f", hcl.InitialPos)
	if got, want := outcome(parseConfig("f", source, tokens, 1)), outcome(file.Body.(*hclsyntax.Body), diags); got != want {
		t.Fatalf("%q gives\n%s\nand HCL\n%s", source, got, want)
	}
}

// BenchmarkHeredoc reads a dashboard that is embedded in a job file, with and without the shortcut.
func BenchmarkHeredoc(b *testing.B) {
	for _, lines := range []int{1_000, 10_000, 30_000} {
		source := []byte("a = <<END\n" + strings.Repeat(`      "expr": "rate(requests{job=\"$job\"}[5m])",`+"\n", lines) + "END\n")
		for name, long := range map[string]int{"joined here": longHeredoc, "joined by HCL": math.MaxInt} {
			b.Run(fmt.Sprint(lines, " lines ", name), func(b *testing.B) {
				for b.Loop() {
					tokens, _ := hclsyntax.LexConfig(source, "f", hcl.InitialPos)
					if _, diags := parseConfig("f", source, tokens, long); diags.HasErrors() {
						b.Fatal(diags)
					}
				}
			})
		}
	}
}
