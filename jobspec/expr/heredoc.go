package expr

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// HCL splits a heredoc into pieces at each line, $ and %, and joins them in quadratic time. People embed whole Grafana
// dashboards in their jobs: one of 10,000 lines takes HCL 1.9 s, and 0.07 s if it is joined here; one of 30,000 lines
// takes 16 s and 0.23 s. BenchmarkHeredoc measures that, and FuzzHeredoc holds the result against HCL's own.

// longHeredoc is the number of pieces from which a heredoc is joined here.
const longHeredoc = 256

// piece is either text or an interpolation.
type piece struct {
	text  string
	value hclsyntax.Expression
	where hcl.Range
}

// parseConfig is [hclsyntax.ParseConfig] for a source whose tokens are known. It hides each heredoc of at least long
// pieces from the parser, and puts it into the tree afterwards.
func parseConfig(name string, source []byte, tokens hclsyntax.Tokens, long int) (*hclsyntax.Body, hcl.Diagnostics) {
	shown := slices.Clone(source)
	hidden := map[int][]hclsyntax.Expression{} // by where the number that stands in for them starts
	for i := 0; i < len(tokens); i++ {
		opener := tokens[i]
		if opener.Type != hclsyntax.TokenOHeredoc {
			continue
		}
		pieces, length, plain := piecesOf(source, tokens[i+1:])
		i += length
		if plain && len(pieces) >= long && (!bytes.HasPrefix(opener.Bytes, []byte("<<-")) || unindent(pieces)) &&
			hide(shown[opener.Range.End.Byte:tokens[i].Range.End.Byte]) {
			hidden[opener.Range.End.Byte+len("${")] = join(pieces)
		}
	}
	file, diags := hclsyntax.ParseConfig(shown, name, hcl.InitialPos)
	body := file.Body.(*hclsyntax.Body)
	if len(hidden) > 0 {
		_ = hclsyntax.VisitAll(body, func(node hclsyntax.Node) hcl.Diagnostics {
			if template, ok := node.(*hclsyntax.TemplateExpr); ok && len(template.Parts) > 0 {
				if parts := hidden[template.Parts[0].Range().Start.Byte]; parts != nil {
					template.Parts = parts
				}
			}
			return nil
		})
	}
	return body, diags
}

// piecesOf reads a heredoc's content, and says how many tokens it has read. One that has a directive, a ~ or a
// mistake is not plain, and is left to the parser.
func piecesOf(source []byte, tokens hclsyntax.Tokens) (pieces []piece, length int, plain bool) {
	for length < len(tokens) {
		first := tokens[length]
		next := piece{where: first.Range}
		var diags hcl.Diagnostics
		switch first.Type {
		case hclsyntax.TokenCHeredoc:
			return pieces, length, true
		case hclsyntax.TokenStringLit:
			next.text, diags = hclsyntax.ParseStringLiteralToken(first)
		case hclsyntax.TokenTemplateInterp:
			length += sequenceEnd(tokens[length:])
			if string(first.Bytes) != "${" || string(tokens[length].Bytes) != "}" {
				return nil, length, false
			}
			next.where = hcl.RangeBetween(first.Range, tokens[length].Range)
			next.value, diags = hclsyntax.ParseTemplate(next.where.SliceBytes(source), next.where.Filename, next.where.Start)
			if lone, ok := next.value.(*hclsyntax.TemplateWrapExpr); ok {
				next.value = lone.Wrapped
			}
		default:
			return nil, length, false
		}
		if len(diags) > 0 {
			return nil, length, false
		}
		pieces = append(pieces, next)
		length++
	}
	return nil, length, false
}

// sequenceEnd returns the place of the token that closes the first, or else of the last.
func sequenceEnd(tokens hclsyntax.Tokens) int {
	depth := 0
	for i, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			depth++
		case hclsyntax.TokenTemplateSeqEnd:
			depth--
			if depth == 0 {
				return i
			}
		default:
		}
	}
	return len(tokens) - 1
}

// unindent removes the indentation that all lines share, blank ones aside. It gives up where that would take the
// rules of Unicode.
func unindent(pieces []piece) bool {
	var lines []*piece
	least := math.MaxInt
	for i := range pieces {
		p := &pieces[i]
		blank := strings.HasSuffix(p.text, "\n") && strings.TrimSpace(p.text) == ""
		if blank || i > 0 && !strings.HasSuffix(pieces[i-1].text, "\n") {
			continue
		}
		rest := strings.TrimLeft(p.text, " \t")
		if rest != "" && (rest[0] < '!' || rest[0] > '~') {
			return false
		}
		lines, least = append(lines, p), min(least, len(p.text)-len(rest))
	}
	for _, p := range lines {
		p.text = p.text[least:]
	}
	return true
}

// hide overwrites a heredoc's content with one interpolation of as many bytes and lines, if there is room for it.
func hide(content []byte) bool {
	lines := bytes.Count(content, []byte("\n"))
	spare := len(content) - lines - len("${0}")
	if lines == 0 || spare < 0 {
		return false
	}
	copy(content, "${0"+strings.Repeat("\n", lines-1)+strings.Repeat(" ", spare)+"}\n")
	return true
}

// join returns the parts of a template, with one for each stretch of text.
func join(pieces []piece) (parts []hclsyntax.Expression) {
	for i := 0; i < len(pieces); {
		if pieces[i].value != nil {
			parts = append(parts, pieces[i].value)
			i++
			continue
		}
		var text strings.Builder
		start := pieces[i].where
		for ; i < len(pieces) && pieces[i].value == nil; i++ {
			text.WriteString(pieces[i].text)
		}
		parts = append(parts, &hclsyntax.LiteralValueExpr{Val: cty.StringVal(text.String()), SrcRange: hcl.RangeBetween(start, pieces[i-1].where)})
	}
	return parts
}
