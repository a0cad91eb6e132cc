package cluster

import (
	"crypto/x509"
	"errors"
	"strings"
	"testing"
)

func TestMalformedKeyFiles(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "holds no key",
		"hunter2":               "key 1 is not 32 bytes",
		NewKey() + "\nc2hvcnQ=": "key 2 is not 32 bytes",
	} {
		if _, err := ParseKeyring(text); err == nil || !strings.Contains(err.Error(), want) || text != "" && strings.Contains(err.Error(), text) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestSealing(t *testing.T) {
	old, fresh := NewKey(), NewKey()
	sealed := ring(t, old).Seal([]byte("secret"))
	if plain, current, err := ring(t, fresh+"\n"+old).Unseal(sealed); string(plain) != "secret" || current || err != nil {
		t.Errorf("under the second key: %q, %v, %v", plain, current, err)
	}
	if _, _, err := ring(t, fresh).Unseal(sealed); !errors.Is(err, ErrWrongKey) {
		t.Errorf("under another key: %v", err)
	}
}

func TestEveryHolderOfTheKeyIsTheSameAuthority(t *testing.T) {
	key := NewKey()
	leaf, err := x509.ParseCertificate(ring(t, key).Authority().Issue("192.0.2.1", "node.example").Certificate[0])
	check(t, err)
	for text, trusted := range map[string]bool{key: true, NewKey(): false} {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ring(t, text).Authority().PEM())
		for _, host := range []string{"192.0.2.1", "node.example"} {
			if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != trusted {
				t.Errorf("%s, trusted %v: %v", host, trusted, err)
			}
		}
	}
}

// Verifiers hold the public key, and nodes of different releases must sign with the same one.
func TestSigningKeyOfAClusterKeyNeverChanges(t *testing.T) {
	ring := must(ParseKeyring(strings.Repeat("A", 43) + "="))
	if got := ring.SigningKey().N.Text(16)[:24]; got != "b10f8245aeda3c7d0989b626" {
		t.Errorf("its modulus begins %s", got)
	}
}
