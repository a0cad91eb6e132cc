package expr

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"caravan/internal/text"
)

// maxSettingsDepth is how deeply a file of settings may nest. HCL's parser recurses, and has no limit of its own.
const maxSettingsDepth = 64

// ParseSettings parses a file of plain settings in HCL, such as a node's config or a variable, however it was saved.
//
// Nomad reads such files, unlike jobs, in the first version of HCL. There a setting's name may be quoted or hold
// dots, as in meta { "rack.id" = 1 }, so here it may too. The parser is shown a stand-in for each such name.
func ParseSettings(name string, file []byte) (*hclsyntax.Body, error) {
	source, err := text.Decode(name, file)
	if err != nil {
		return nil, err
	}
	tokens, _ := hclsyntax.LexConfig(source, name, hcl.InitialPos) // the parser reports the same errors
	if where := deeperThan(maxSettingsDepth, tokens); where != nil {
		return nil, fmt.Errorf("%s: nested more than %d deep", where, maxSettingsDepth)
	}
	shown, names := replaceOddNames(source, tokens)
	parsed, diags := hclsyntax.ParseConfig(shown, name, hcl.InitialPos)
	body := parsed.Body.(*hclsyntax.Body)
	return body, errors.Join(append(diags, restoreNames(body, names)...).Errs()...)
}

// replaceOddNames returns a source with a stand-in for each name that HCL would refuse, and the names by where their
// stand-ins start. No line break is added or removed, so errors keep their lines.
func replaceOddNames(source []byte, tokens hclsyntax.Tokens) (shown []byte, names map[int]string) {
	names = map[int]string{}
	copied := 0
	inBlock := []bool{true} // for each open bracket, whether it is a block's. In an object, HCL takes quoted names.
	for i := 0; i < len(tokens); i++ {
		if name, length := oddName(tokens[i:]); length > 0 && inBlock[len(inBlock)-1] {
			shown = append(shown, source[copied:tokens[i].Range.Start.Byte]...)
			names[len(shown)] = name
			shown = append(shown, "stand-in-"+strconv.Itoa(len(names))...)
			i += length - 1
			copied = tokens[i].Range.End.Byte
			continue
		}
		switch tokens[i].Type {
		case hclsyntax.TokenOBrace:
			follows := tokens[max(i-1, 0)].Type
			inBlock = append(inBlock, inBlock[len(inBlock)-1] && (follows == hclsyntax.TokenIdent || follows == hclsyntax.TokenCQuote))
		case hclsyntax.TokenCBrace:
			inBlock = inBlock[:max(len(inBlock)-1, 1)]
		default:
		}
	}
	return append(shown, source[copied:]...), names
}

// oddName returns the quoted or dotted name with which some tokens begin an assignment, and how many tokens it has.
func oddName(tokens hclsyntax.Tokens) (name string, length int) {
	is := func(kind hclsyntax.TokenType) bool { return length < len(tokens) && tokens[length].Type == kind }
	if is(hclsyntax.TokenOQuote) {
		for length++; is(hclsyntax.TokenQuotedLit); length++ {
			piece, diags := hclsyntax.ParseStringLiteralToken(tokens[length])
			if diags.HasErrors() {
				return "", 0
			}
			name += piece
		}
		if !is(hclsyntax.TokenCQuote) {
			return "", 0
		}
		length++
	} else {
		for ; is(hclsyntax.TokenIdent) && length%2 == 0 || length%2 == 1 && is(hclsyntax.TokenDot); length++ {
			name += string(tokens[length].Bytes)
		}
	}
	if length < 3 || !is(hclsyntax.TokenEqual) {
		return "", 0
	}
	return name, length
}

// restoreNames undoes replaceOddNames in a parsed body.
func restoreNames(body *hclsyntax.Body, names map[int]string) (diags hcl.Diagnostics) {
	restored := hclsyntax.Attributes{}
	for _, attribute := range body.Attributes {
		if name, replaced := names[attribute.NameRange.Start.Byte]; replaced {
			attribute.Name = name
		}
		if restored[attribute.Name] != nil {
			diags = append(diags, Errorf(attribute.NameRange, "%q is set twice", attribute.Name)...)
		}
		restored[attribute.Name] = attribute
	}
	body.Attributes = restored
	for _, block := range body.Blocks {
		diags = append(diags, restoreNames(block.Body, names)...)
	}
	return diags
}
