package client

import (
	"bytes"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"caravan/internal/text/texttest"
)

func TestATokenFromAFileIsCleanedOrRefusedWithTheCause(t *testing.T) {
	forms := texttest.Saved("SECRET\n")
	forms["Latin-1"] = texttest.Latin1("SÉCRET\n")
	for form, file := range forms {
		token := strings.TrimRight(string(bytes.ReplaceAll(file, []byte{0}, nil)), "\n") // as $(cat FILE) gives it
		err := cleanToken(&token)
		if lost := strings.HasPrefix(form, "UTF-16") || form == "Latin-1"; lost != (err != nil) || !lost && token != "SECRET" {
			t.Errorf("%s gives %q, %v", form, token, err)
		}
	}
}

func TestHowACertificateWasSavedDoesNotMatter(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `"n1"`) }))
	defer server.Close()
	for form, file := range texttest.Saved(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))) {
		path := filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := connect(t, "-address", server.URL+"\r", "-ca-cert", path).Client.Status().Leader(); err != nil {
			t.Errorf("%s: %v", form, err)
		}
	}
}
