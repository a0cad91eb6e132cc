package client

import (
	"errors"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/internal/text"
)

// maxPEMFile is room for a bundle of all public authorities.
const maxPEMFile = 4 << 20

// cleanToken removes what NOMAD_TOKEN=$(cat FILE) brings along from the way that the file was saved.
func cleanToken(token *string) error {
	decoded, err := text.Decode("the token", []byte(*token))
	*token = strings.TrimSpace(string(decoded))
	// UTF-16 cannot be undone here, since the shell has dropped its NULs.
	if err != nil || strings.ContainsFunc(*token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("the token holds characters that no token has; if it comes from a file, save that as UTF-8")
	}
	return nil
}

// readPEMFiles puts the text of each file in place of its name. Nomad's client would take a byte-order mark for
// part of the first line, and so skip the first certificate.
func readPEMFiles(tls *nomad.TLSConfig) (err error) {
	for path, pem := range map[*string]*[]byte{
		&tls.CACert: &tls.CACertPEM, &tls.ClientCert: &tls.ClientCertPEM, &tls.ClientKey: &tls.ClientKeyPEM,
	} {
		if *path == "" {
			continue
		}
		*pem, err = text.ReadFile(*path, maxPEMFile)
		if err != nil {
			return err
		}
		if len(*pem) == 0 { // which would stand for the system's authorities
			return errors.New(*path + " is empty")
		}
		*path = ""
	}
	return nil
}
