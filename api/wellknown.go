package api

import (
	"cmp"
	"net/http"
	"strings"

	"caravan/alloc/identity"
	"caravan/api/internal/call"
)

const (
	keysPath      = "/.well-known/jwks.json"
	discoveryPath = "/.well-known/openid-configuration"
)

// publicRoutes is what anyone may GET with no token: all that it takes to verify a workload identity, and nothing else.
func publicRoutes(b *backend) map[string]handler {
	return map[string]handler{
		keysPath:      func(c *call.Call) error { return c.Reply(b.agent.PublicKeys()) },
		discoveryPath: func(c *call.Call) error { return c.Reply(discover(b.agent.Config().Server.OIDCIssuer, c.Request)) },
	}
}

// discovery is the metadata of OpenID Connect Discovery 1.0.
type discovery struct {
	Issuer        string   `json:"issuer"`
	Keys          string   `json:"jwks_uri"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
}

// discover names as the issuer, if the config has none, the address that was asked: a verifier refuses any other.
func discover(issuer string, request *http.Request) discovery {
	scheme := "http://"
	if request.TLS != nil {
		scheme = "https://"
	}
	issuer = cmp.Or(issuer, scheme+request.Host)
	return discovery{
		Issuer: issuer, Keys: strings.TrimSuffix(issuer, "/") + keysPath,
		Algorithms: []string{string(identity.Algorithm)}, ResponseTypes: []string{"code"}, SubjectTypes: []string{"public"},
	}
}
