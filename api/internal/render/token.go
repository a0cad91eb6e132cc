package render

import (
	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
)

// Token returns a token as Nomad's events show one, without its secret. A role below admin stands as its one policy.
func Token(t *model.Token) *nomad.ACLToken {
	token := &nomad.ACLToken{
		AccessorID: string(t.ID), Name: t.Name, Type: "management", CreateTime: t.Created, ExpirationTime: orNull(new(t.Expires)),
		CreateIndex: uint64(t.CreateIndex), ModifyIndex: uint64(t.ModifyIndex),
	}
	if t.Role != model.Admin {
		token.Type, token.Policies = "client", []string{t.Role.String()}
	}
	return token
}
