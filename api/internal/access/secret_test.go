package access

import (
	"os"
	"path/filepath"
	"testing"

	"caravan/internal/text/texttest"
)

func TestHowTheAdminTokenWasSavedDoesNotMatter(t *testing.T) {
	read := func(file []byte) (string, error) {
		path := filepath.Join(t.TempDir(), "admin.token")
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		return AdminSecret(path)
	}
	for form, file := range texttest.Saved("SECRET\n") {
		if secret, err := read(file); secret != "SECRET" {
			t.Errorf("%s gives %q, %v", form, secret, err)
		}
	}
	if secret, err := read(texttest.Latin1("pässword\n")); err == nil {
		t.Errorf("Latin-1 gives %q", secret)
	}
}
