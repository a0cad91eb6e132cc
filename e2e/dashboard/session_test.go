package dashboard_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

func TestSignInOverTLS(t *testing.T) {
	t.Parallel()
	rig.NeedProgram(t, browserProgram)
	c := harness.Loopback(t, 1)
	n := c.Nodes[0]
	certificate := giveCertificate(t, c, n)
	c.Start()
	job{id: "web", count: 1, script: "echo hello; " + idle}.submit(n)

	key := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	p := openBrowser(t, strings.Replace(origin(n), "http:", "https:", 1),
		chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(key[:]))) // the browser trusts this one key
	link := adminLink(n)
	p.visit(link)
	p.until(`location.protocol === "https:" && location.hash === "" && document.cookie === ""`)
	p.press("td a", "web")
	p.press(".replica", "#0")
	p.sees("task-log", "hello")
	p.confirms("Restart")
	p.sees(".timeline", "Restart Signaled")

	p.visit(link)
	p.sees(".banner", "has been used", "still in your earlier session")

	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, adminLink(n), http.NoBody)
	harness.Must(t, err)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}).RoundTrip(request)
	harness.Must(t, err)
	defer response.Body.Close()
	harness.Must(t, harness.Contains(response.Header.Get("Set-Cookie"), "Secure", "HttpOnly", "SameSite=Strict"))
}

// giveCertificate has a node serve its API with a new certificate, which it returns.
func giveCertificate(t *testing.T, c *harness.Cluster, n *harness.Node) *x509.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{n.Addr.AsSlice()}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	harness.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	harness.Must(t, err)
	write := func(name, kind string, der []byte) string {
		return c.Write(name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	n.Config = fmt.Sprintf("tls {\ncert_file = %q\nkey_file = %q\n}", write("api.crt", "CERTIFICATE", der), write("api.key", "PRIVATE KEY", keyDER))
	certificate, err := x509.ParseCertificate(der)
	harness.Must(t, err)
	return certificate
}
