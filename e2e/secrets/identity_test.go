package secrets_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"caravan/e2e/harness"
)

// fetch reads a page with no token.
func fetch[T any](t *testing.T, url string) (page T) {
	t.Helper()
	response, err := http.Get(url)
	harness.Must(t, err)
	defer response.Body.Close()
	harness.Must(t, json.NewDecoder(response.Body).Decode(&page))
	return page
}

func keysOf(t *testing.T, n *harness.Node) jose.JSONWebKeySet {
	return fetch[jose.JSONWebKeySet](t, fetch[values](t, n.URL()+"/.well-known/openid-configuration")["jwks_uri"].(string))
}

// claimsOf verifies a token as an outsider would.
func claimsOf(t *testing.T, n *harness.Node, token string) (claims values) {
	t.Helper()
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256})
	harness.Must(t, err)
	harness.Must(t, parsed.Claims(keysOf(t, n), &claims))
	return claims
}

func TestIdentitiesAreRenewedAndOutlastARotation(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2).Start()
	signer, other := c.Nodes[0], c.Nodes[1]
	signer.RunJob(harness.Job{ID: "fixed", On: signer, Script: show("$NOMAD_TOKEN $NOMAD_TOKEN_aws"),
		Task: "identity { env = true }\nidentity {\nname = \"aws\"\naud = [\"sts\"]\nenv = true\n}"}.String(), "-detach")
	signer.RunJob(harness.Job{ID: "renewed", On: signer, Script: show("$(cat secrets/nomad_oidc.jwt)"),
		Task: "identity {\nname = \"oidc\"\naud = [\"a\", \"b\"]\nfile = true\nttl = \"2s\"\nchange_mode = \"restart\"\n}"}.String(), "-detach")
	fixed := strings.Fields(awaitLines(t, c, "fixed", 1)[0])
	claims := claimsOf(t, other, fixed[1])
	expect(t, "claims", fmt.Sprint(claims["sub"], claims["aud"], claims["nomad_namespace"], claims["nomad_job_id"], claims["nomad_task"], claims["exp"]),
		fmt.Sprint("global:default:fixed:g:t:aws", "sts", "default", "fixed", "t", nil))
	renewed := awaitLines(t, c, "renewed", 2)
	expect(t, "the second expires later", claimsOf(t, other, renewed[1])["exp"].(float64) > claimsOf(t, other, renewed[0])["exp"].(float64), true)
	opensAPI := func(token string) bool {
		return signer.Try("service", "list", "-address", signer.URL(), "-token", token).Code == 0
	}
	expect(t, "an identity for others opens the API", opensAPI(fixed[1]), false)

	old, err := os.ReadFile(signer.KeyFile)
	harness.Must(t, err)
	oldID, next := keysOf(t, other).Keys[0].KeyID, c.Keygen()
	for _, keys := range []string{string(old) + "\n" + next, next + "\n" + string(old), next} {
		c.Write("cluster.key", keys)
		signer.Reload()
		other.Reload()
	}
	harness.Until(t, "a token under the new key", func() error {
		lines := c.Lines("renewed")
		parsed, err := jwt.ParseSigned(lines[len(lines)-1], []jose.SignatureAlgorithm{jose.RS256})
		harness.Must(t, err)
		return harness.Equal(parsed.Headers[0].KeyID != oldID, true)
	})
	signer.Stop()
	signer.Start()
	claimsOf(t, other, fixed[1])
	expect(t, "the default identity opens the API", opensAPI(fixed[0]), true)
	expect(t, "starts", len(c.Lines("fixed")), 1)

	signer.Run("job", "stop", "-detach", "fixed")
	for _, n := range c.Nodes {
		harness.Until(t, "the old key to go", func() error {
			keys := keysOf(t, n)
			return harness.Equal(len(keys.Keys) == 1 && len(keys.Key(oldID)) == 0, true)
		})
	}
	expect(t, "the identity of an alloc that has ended opens the API", opensAPI(fixed[0]), false)
}
