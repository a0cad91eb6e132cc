package dashboard_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	nomad "github.com/hashicorp/nomad/api"

	"caravan/agent/agenttest"
	"caravan/api"
	"caravan/api/wire"
	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// The binary's clock cannot be set, so this node runs inside the test.
func TestSessionEndsAfterTwelveHours(t *testing.T) {
	t.Parallel()
	rig.NeedProgram(t, browserProgram)
	a := agenttest.Start(t, 1)[0]
	began := time.Now()
	var passed atomic.Int64
	server := api.New(a, slog.New(slog.DiscardHandler))
	server.Now = func() time.Time { return began.Add(time.Duration(passed.Load())) }
	harness.Must(t, server.Listen())
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- server.Run(ctx) }()
	defer func() {
		stop()
		harness.Must(t, <-stopped)
	}()
	client, err := nomad.NewClient(&nomad.Config{Address: "unix://" + filepath.Join(a.Config().DataDir, api.SocketName)})
	harness.Must(t, err)
	var link wire.SignIn
	_, err = client.Raw().Write(wire.SignInPath, struct{}{}, &link, nil)
	harness.Must(t, err)

	p := openBrowser(t, "")
	p.visit(link.URL)
	p.sees("h1", "Cluster")
	passed.Store(int64(12*time.Hour - time.Minute))
	p.press(".sections a", "Jobs")
	p.sees("h1", "Jobs")
	// Use does not prolong it, and a page that is merely open finds out.
	passed.Store(int64(12*time.Hour + time.Second))
	p.sees("main", "Your session has ended")
	p.do(chromedp.Reload())
	p.sees("main", "agent ui")
}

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
