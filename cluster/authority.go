package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"strconv"
	"sync"
	"time"
)

// Authority is a certificate authority that every holder of the cluster key can rebuild.
type Authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
	peer        func() tls.Certificate
}

func newAuthority(k *key) *Authority {
	a := new(Authority)
	// About one string in 2^32 is not a valid scalar.
	for try := 0; a.key == nil; try++ {
		a.key, _ = ecdsa.ParseRawPrivateKey(elliptic.P256(), k.derive("authority "+strconv.Itoa(try)))
	}
	template := timeless("Caravan cluster authority")
	template.SerialNumber = big.NewInt(1)
	template.IsCA, template.BasicConstraintsValid, template.MaxPathLenZero = true, true, true
	template.KeyUsage = x509.KeyUsageCertSign
	der := must(x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key))
	a.certificate = must(x509.ParseCertificate(der))
	a.peer = sync.OnceValue(func() tls.Certificate { return a.Issue() })
	return a
}

// timeless returns a template that is valid whatever a clock says: boards without a battery boot in 1970.
func timeless(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
}

// PEM returns the authority's certificate, for clients to trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// Issue returns a certificate for some host names and addresses. Its private key exists only in memory.
func (a *Authority) Issue(hosts ...string) tls.Certificate {
	template := timeless("Caravan node")
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must(x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

var errForeignPeer = errors.New("the peer holds another cluster key")

// peerTLS returns a configuration for both ends of a peer connection. All that it checks of a peer is that it
// holds a cluster key: names mean nothing, since root on one node is root on all, and dates cannot be trusted.
func (r *Keyring) peerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{r.Authority().peer()},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection does it
		VerifyConnection:       r.verifyPeer,
	}
}

func (r *Keyring) verifyPeer(state tls.ConnectionState) error {
	for _, k := range r.keys {
		if len(state.PeerCertificates) > 0 && state.PeerCertificates[0].CheckSignatureFrom(k.authority().certificate) == nil {
			return nil
		}
	}
	return errForeignPeer
}
