package expr

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// deeperThan returns where some tokens first nest more than so many levels deep, or nil. It counts as [MaxDepth] does.
func deeperThan(levels int, tokens hclsyntax.Tokens) *hcl.Range {
	depth := newNesting()
	for i, token := range tokens {
		if depth.step(token) > levels {
			return &tokens[i].Range
		}
	}
	return nil
}

// nesting follows a stream of tokens and keeps an upper bound on the depth of the tree that they parse to.
type nesting struct {
	open  []level // the first stands for the file, and is never closed
	depth int
}

// level is an open bracket or string.
type level struct {
	closer hclsyntax.TokenType
	// chained counts what nests without brackets: an expression's operators, or a string's open directives.
	chained int
	pieces  int  // of literal text, in a string
	keyword bool // the level is a %{ directive whose keyword is still to come
}

func newNesting() *nesting { return &nesting{open: []level{{closer: noToken}}} }

func (n *nesting) innermost() *level { return &n.open[len(n.open)-1] }

// step takes the next token and returns the depth there.
func (n *nesting) step(token hclsyntax.Token) int {
	top := n.innermost()
	if closer, opens := closerOf(token.Type); opens {
		if token.Type == hclsyntax.TokenOBrack {
			n.chain(top, 1) // a[x][y][z]
		}
		n.open = append(n.open, level{closer: closer, keyword: token.Type == hclsyntax.TokenTemplateControl})
		n.depth++
		return n.depth
	}
	switch token.Type {
	case top.closer:
		n.depth -= 1 + top.chained
		n.open = n.open[:len(n.open)-1]
	case hclsyntax.TokenComma, hclsyntax.TokenEqual:
		n.chain(top, -top.chained)
	case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
		top.pieces++
	case hclsyntax.TokenIdent:
		if top.keyword {
			top.keyword = false
			n.directive(string(token.Bytes))
		}
	case hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenBang, hclsyntax.TokenQuestion, hclsyntax.TokenDot,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
		hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
		n.chain(top, 1)
	default:
	}
	return n.depth
}

func (n *nesting) directive(keyword string) {
	text := &n.open[len(n.open)-2]
	switch keyword {
	case "if", "for":
		n.chain(text, 1)
	case "endif", "endfor":
		n.chain(text, -min(text.chained, 1))
	}
}

func (n *nesting) chain(l *level, by int) {
	l.chained += by
	n.depth += by
}

func closerOf(opener hclsyntax.TokenType) (closer hclsyntax.TokenType, opens bool) {
	switch opener {
	case hclsyntax.TokenOBrace:
		return hclsyntax.TokenCBrace, true
	case hclsyntax.TokenOBrack:
		return hclsyntax.TokenCBrack, true
	case hclsyntax.TokenOParen:
		return hclsyntax.TokenCParen, true
	case hclsyntax.TokenOQuote:
		return hclsyntax.TokenCQuote, true
	case hclsyntax.TokenOHeredoc:
		return hclsyntax.TokenCHeredoc, true
	case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
		return hclsyntax.TokenTemplateSeqEnd, true
	default:
		return hclsyntax.TokenNil, false
	}
}

// noToken closes the file's own level: the lexer never produces it.
const noToken hclsyntax.TokenType = -1
