package expr

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

// MaxDepth is how deeply a source may nest. In HCL each operator of an expression counts as a level too.
const MaxDepth = 256

// MaxName is the length in bytes of the longest identifier or label.
const MaxName = 256

// ParseFile parses a file in HCL's native syntax.
func (e *Evaluator) ParseFile(name string, source []byte) (*hclsyntax.Body, hcl.Diagnostics) {
	tokens, _ := hclsyntax.LexConfig(source, name, hcl.InitialPos) // the parser reports the same errors
	if diags := e.admit(name, source, tokens); diags.HasErrors() {
		return nil, diags
	}
	return parseConfig(name, source, tokens, longHeredoc)
}

// ParseExpression parses a single expression.
func (e *Evaluator) ParseExpression(name string, source []byte) (hcl.Expression, hcl.Diagnostics) {
	tokens, _ := hclsyntax.LexExpression(source, name, hcl.InitialPos) // the parser reports the same errors
	if diags := e.admit(name, source, tokens); diags.HasErrors() {
		return nil, diags
	}
	return hclsyntax.ParseExpression(source, name, hcl.InitialPos)
}

// ParseAttributes parses a file of names and values, in HCL or JSON.
func (e *Evaluator) ParseAttributes(name string, source []byte) (hcl.Attributes, hcl.Diagnostics) {
	if !IsJSON(source) {
		body, diags := e.ParseFile(name, source)
		if diags.HasErrors() {
			return nil, diags
		}
		return body.JustAttributes()
	}
	e.sources[name] = source
	if JSONDepth(source) > MaxDepth {
		return nil, tooDeep(hcl.Range{Filename: name, Start: hcl.InitialPos})
	}
	file, diags := hcljson.Parse(source, name)
	if diags.HasErrors() {
		return nil, diags
	}
	return file.Body.JustAttributes()
}

// admit refuses what would make the parser, which recurses and has no limits of its own, run away.
func (e *Evaluator) admit(name string, source []byte, tokens hclsyntax.Tokens) hcl.Diagnostics {
	e.sources[name] = source
	depth := newNesting()
	for i, token := range tokens {
		if depth.step(token) > MaxDepth {
			return tooDeep(token.Range)
		}
		var cost work
		switch token.Type {
		case hclsyntax.TokenIdent:
			if len(token.Bytes) > MaxName {
				return Errorf(token.Range, "the name is longer than %d bytes", MaxName)
			}
		case hclsyntax.TokenLessThan:
			if i > 0 && tokens[i-1].Type == token.Type { // the parser would only say that the expression is invalid
				return Errorf(token.Range, "a heredoc begins with <<NAME or <<-NAME, and nothing follows on that line, not even a space")
			}
		case hclsyntax.TokenNumberLit:
			cost = numeralCost(string(token.Bytes))
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
			cost = work(depth.innermost().pieces) / 4 // the parser joins a string's pieces in quadratic time
		default:
		}
		if diags := e.pay(cost, token.Range); diags.HasErrors() {
			return diags
		}
	}
	return nil
}

func tooDeep(where hcl.Range) hcl.Diagnostics {
	return Errorf(where, "nested more than %d levels deep; move parts into locals", MaxDepth)
}
