package call

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"caravan/internal/text/texttest"
)

func TestHowABodyWasSavedDoesNotMatter(t *testing.T) {
	const body = "{\n\"Word\": \"pässword\"\n}\n"
	decode := func(file []byte) (struct{ Word string }, error) {
		request := httptest.NewRequest(http.MethodPut, "/", bytes.NewReader(file))
		return Decode[struct{ Word string }](&Call{Writer: httptest.NewRecorder(), Request: request})
	}
	for form, file := range texttest.Saved(body) {
		if got, err := decode(file); got.Word != "pässword" {
			t.Errorf("%s gives %q, %v", form, got.Word, err)
		}
	}
	if _, err := decode(texttest.Latin1(body)); err == nil || !strings.Contains(err.Error(), ":2: this line is not UTF-8") {
		t.Errorf("Latin-1 gives %v", err)
	}
}
