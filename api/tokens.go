package api

import (
	"slices"
	"strings"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/render"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// tokenHandlers manage the cluster's tokens.
type tokenHandlers struct {
	*backend

	tcp *tcpListener
}

// maxTokenNamespaces keeps a token's rights within the header that relays them.
const maxTokenNamespaces = 100

func describeToken(t *model.Token) wire.Token {
	return wire.Token{
		ID: t.ID, Name: t.Name, Role: wire.Role(t.Role.String()), RawExec: t.RawExec, Created: t.Created, Expires: t.Expires,
		Namespaces: t.Namespaces,
	}
}

func describeCaller(c *call.Call) error {
	var self wire.Token
	if c.Caller.Token != nil {
		self = describeToken(c.Caller.Token)
	}
	self.Role, self.RawExec, self.Expires = wire.Role(c.Caller.Role.String()), c.Caller.RawExec, c.Caller.Expires
	c.SetIndex(1) // Nomad's client wants one from every read, and this never changes
	return c.Reply(self)
}

func (h tokenHandlers) listTokens(c *call.Call) error {
	tokens, err := call.Query(c, h.store, topicsOf(store.KindToken), (*store.View).Tokens)
	if err != nil {
		return err
	}
	return call.ReplyPage(c, render.Each(tokens, describeToken), func(t wire.Token) call.Key {
		return call.Key{Created: model.Index(t.Created.UnixMicro()), ID: string(t.ID)}
	})
}

func (h tokenHandlers) createToken(c *call.Call) error {
	request, err := call.Decode[wire.TokenRequest](c)
	if err != nil {
		return err
	}
	role, err := request.Role.Parse()
	switch {
	case err != nil:
		return err
	case strings.TrimSpace(request.Name) == "" || len(request.Name) > model.MaxWord:
		return model.Invalid.Errorf("a token needs a name of up to %d bytes, which says whom it is for", model.MaxWord)
	case request.TTL < 0:
		return model.Invalid.Errorf("a token's TTL cannot be negative")
	case request.RawExec && role == model.ReadOnly:
		return model.Invalid.Errorf("a read-only token submits nothing, so it cannot have the right to raw_exec")
	case len(request.Namespaces) > 0 && role == model.Admin:
		return model.Invalid.Errorf("an admin token is root on every node, so it cannot be kept to a namespace; use the role deploy")
	case len(request.Namespaces) > maxTokenNamespaces:
		return model.Invalid.Errorf("a token can name up to %d namespaces, not %d", maxTokenNamespaces, len(request.Namespaces))
	}
	for _, namespace := range request.Namespaces {
		if err := checkNamespace(namespace); err != nil {
			return err
		}
	}
	secret := access.NewSecret()
	token := &model.Token{
		ID: model.NewID[model.TokenID](), Name: request.Name, Hash: access.TokenHash(secret, request.Namespaces),
		Namespaces: slices.Compact(slices.Sorted(slices.Values(request.Namespaces))),
		Role:       role, RawExec: request.RawExec || role == model.Admin, Created: h.agent.Now(),
	}
	if request.TTL > 0 {
		token.Expires = token.Created.Add(request.TTL)
	}
	if err := h.agent.Write(c.Context(), func(tx *store.Tx) error {
		tx.PutAsked(token)
		return nil
	}); err != nil {
		return err
	}
	reply := wire.NewToken{Token: describeToken(token), Secret: secret, Address: h.tcp.url()}
	if h.tcp.secure && h.agent.Config().TLS.CertFile == "" {
		reply.CACert = string(h.agent.Keyring().Authority().PEM())
	}
	return h.written(c, reply)
}

func (h tokenHandlers) revokeToken(c *call.Call) error {
	token, err := lookUp(h.backend, c, "token "+c.ID, topicsOf(store.KindToken), func(v *store.View) *model.Token {
		tokens := v.Tokens()
		if at := slices.IndexFunc(tokens, func(t *model.Token) bool { return string(t.ID) == c.ID }); at >= 0 {
			return tokens[at]
		}
		return nil
	})
	if err != nil {
		return err
	}
	return h.write(c, func(tx *store.Tx) error {
		tx.RevokeToken(token)
		return nil
	})
}
