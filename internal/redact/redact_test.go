package redact

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"file:https://ci:pw@host/sums":               "file:https://<redacted>@host/sums",
		"git clone https://TOKEN@host/a && cd a":     "git clone https://<redacted>@host/a && cd a",
		"A=redis://:p@ss@a:1\nB=amqp://u:p/w@b/":     "A=redis://<redacted>@a:1\nB=amqp://<redacted>@b/",
		"jdbc:mysql://db/x?user=a&Password=pw&ssl=1": "jdbc:mysql://db/x?user=a&Password=<redacted>&ssl=1",
		"https://s3/x?X-Amz-Signature=ab":            "https://s3/x?X-Amz-Signature=<redacted>",
		"https://host:8080/@scope/name?page=2":       "",
		"http://[::1]:80/a@b":                        "",
		"nginx@sha256:ab me@host ?token=a":           "",
	} {
		if got := Text(text); got != want && (want != "" || got != text) {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestNoPasswordOfAValidURLIsLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		user := url.UserPassword(rapid.String().Draw(t, "user"), rapid.String().Draw(t, "password"))
		address := url.URL{Scheme: "https", User: user, Host: "host:1", Path: "/path"}
		if got := Text("see " + address.String()); got != "see https://<redacted>@host:1/path" {
			t.Fatalf("%s became %s", &address, got)
		}
	})
}

func TestCopyReachesEveryStringAndLeavesTheOriginal(t *testing.T) {
	const secret = "https://u:hunter2@host"
	type embedded struct{ Inner string }
	original := &struct {
		embedded

		Pointer *string
		Free    map[string]any
		Raw     json.RawMessage
		Bytes   []byte
		Time    time.Time
	}{embedded{secret}, new(secret), map[string]any{secret: []any{[]map[string]string{{"a": secret}}, nil, 1}}, json.RawMessage(`["` + secret + `"]`), []byte{1}, time.Now()}
	before, _ := json.Marshal(original)
	shown, _ := json.Marshal(Copy(original))
	after, _ := json.Marshal(original)
	if want := strings.ReplaceAll(string(before), "u:hunter2", `\u003credacted\u003e`); string(shown) != want || string(after) != string(before) {
		t.Errorf("the copy is %s, want %s; the original is now %s", shown, want, after)
	}
}
