package store

import (
	"slices"

	"caravan/model"
)

// RevokeToken deletes a token for good. A mere deletion would not do: a snapshot from before it would bring the token
// back as a new record.
func (tx *Tx) RevokeToken(token *model.Token) {
	tx.Delete(token)
	tx.PutAsked(&model.Revocation{Token: token.ID})
}

// Token returns the token whose secret has this hash, or nil.
func (v *View) Token(hash [32]byte) *model.Token {
	// One side of a partition may restore a token that the other has revoked.
	if token := v.tokens[hash]; token != nil && !v.Revoked(token.ID) {
		return token
	}
	return nil
}

// Tokens lists the tokens.
func (v *View) Tokens() []*model.Token {
	return slices.DeleteFunc(values(v.tokens), func(token *model.Token) bool { return v.Revoked(token.ID) })
}

// Revoked reports whether a token has been revoked.
func (v *View) Revoked(token model.TokenID) bool { return v.revocations[token] != nil }

// Revocations lists all that there have been.
func (v *View) Revocations() []*model.Revocation { return values(v.revocations) }
