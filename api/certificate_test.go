package api

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"caravan/agent/config"
	"caravan/api/wire"
)

func TestTLSOffLoopback(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := start(t, 1, func(c *config.Config) { c.Addresses.HTTP = "0.0.0.0" })[0]
	token := n.token(wire.TokenRequest{Role: wire.ReadOnly})
	trusted := x509.NewCertPool()
	equal(t, "the token comes with the authority", trusted.AppendCertsFromPEM([]byte(token.CACert)), true)

	laptop := n.overTCP(token.Secret)
	laptop.base = token.Address
	laptop.http.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: trusted}
	laptop.expect(http.StatusOK, "[]", http.MethodGet, "/v1/jobs", nil)
	laptop.base = strings.Replace(token.Address, "https:", "http:", 1)
	laptop.expect(http.StatusBadRequest, "HTTPS", http.MethodGet, "/v1/jobs", nil)
}

func TestOwnCertificateIsReadAgainOnReload(t *testing.T) {
	file := filepath.Join(t.TempDir(), "api.pem")
	store := func(certificate tls.Certificate) {
		key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
		must(t, err)
		must(t, os.WriteFile(file, slices.Concat(
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600))
	}
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	store(lender.TLS.Certificates[0])
	n := start(t, 1, func(c *config.Config) { c.TLS = &config.TLS{CertFile: file, KeyFile: file} })[0]
	equal(t, "the authority that comes with a token", n.token(wire.TokenRequest{Role: wire.ReadOnly}).CACert, "")
	trusted := x509.NewCertPool()
	trusted.AddCert(lender.Certificate())
	connects := func() {
		t.Helper()
		c := n.overTCP(n.adminSecret())
		c.http.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: trusted}
		c.expect(http.StatusOK, "[]", http.MethodGet, "/v1/jobs", nil)
	}
	reload := func() {
		_, err := n.agent.Reload(new(*n.agent.Config()))
		must(t, err)
	}
	connects()

	must(t, os.WriteFile(file, []byte("half written"), 0o600))
	reload()
	connects()

	authority := n.agent.Keyring().Authority()
	store(authority.Issue("127.0.0.1"))
	reload()
	trusted = x509.NewCertPool()
	trusted.AppendCertsFromPEM(authority.PEM())
	connects()
}
