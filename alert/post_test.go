package alert

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"caravan/internal/rig"
	"caravan/model"
)

func TestUsersTextStaysTextAndEveryMessageFits(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"<!channel>", "@everyone", "```", "\n[cleared] x", "&", "\r\n", "\xff", "\x1b[2J", strings.Repeat("é", 300)})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		p := model.Problem{Subject: model.Subject{Name: "job " + text.Draw(t, "name")}, Cause: text.Draw(t, "cause"), Remedy: text.Draw(t, "remedy")}
		news := News{Started: slices.Repeat([]model.Problem{p}, rapid.IntRange(1, 200).Draw(t, "problems"))}
		var body struct {
			Text, Content string
			Mrkdwn        *bool
			Mentions      struct{ Parse []string } `json:"allowed_mentions"`
		}
		for _, m := range []message{slack(news), discord(news)} {
			if err := json.Unmarshal(m.body, &body); err != nil {
				t.Fatal(err)
			}
		}
		if strings.ContainsAny(body.Text, "<>") || body.Mrkdwn == nil || *body.Mrkdwn {
			t.Fatalf("Slack would interpret %q", body.Text)
		}
		if parse := body.Mentions.Parse; strings.Count(body.Content, "`") != 6 || utf8.RuneCountInString(body.Content) > 2000 || parse == nil || len(parse) > 0 {
			t.Fatalf("Discord would interpret or refuse %q", body.Content)
		}
		plain := string(ntfy(news).body)
		if len(plain) > 4096 || !utf8.ValidString(plain) {
			t.Fatalf("ntfy would make an attachment of %q", plain)
		}
		for _, shown := range []string{body.Text, body.Content, plain} {
			if !strings.Contains(shown, "[warning] job") || strings.Contains(shown, "\n[cleared]") || strings.ContainsAny(shown, "\r\x1b") {
				t.Fatalf("%q lacks the first problem, or has a line that a user wrote", shown)
			}
		}
	})
}

func TestAFailureNamesItsCauseAndNotTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hush/moved" {
			http.Redirect(w, r, "/fine", http.StatusFound)
		} else if r.URL.Path != "/fine" {
			http.Error(w, r.URL.String(), http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	for address, want := range map[string]string{
		server.URL + "/hush/moved": "302", server.URL + "/hush": "429", untrusted.URL + "/hush": "certificate", closed.URL + "/hush": "refused",
	} {
		err := Post(t.Context(), &model.Receiver{URL: address}, TestNews(time.Now()), time.Now())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("%s: got %v, want %q and no part of the URL", address, err, want)
		}
	}
}

func TestTheURLChoosesTheFormatAndABadOneIsRefused(t *testing.T) {
	for address, want := range map[string]model.AlertFormat{
		"https://hooks.slack.com/services/a": model.FormatSlack, "https://discord.com/api/webhooks/1/a": model.FormatDiscord,
		"https://ntfy.sh/a": model.FormatNtfy, "http://am.invalid:9093/api/v2/alerts": model.FormatAlertmanager,
		"https://example.invalid/hook": model.FormatJSON, "ftp://example.invalid/hush": "", "hush": "", "http://%hush": "",
	} {
		r, err := NewReceiver("ops", address, "")
		if want == "" && (err == nil || strings.Contains(err.Error(), "hush")) || want != "" && (err != nil || r.Format != want) {
			t.Errorf("%s: got %+v and %v, want the format %q", address, r, err, want)
		}
	}
}

// startAlertmanager returns the URL of a real one. It listens on loopback, has no peers, and notifies nobody.
func startAlertmanager(t *testing.T) string {
	program, dir := rig.NeedProgram(t, "prometheus-alertmanager"), t.TempDir()
	config := filepath.Join(dir, "config.yml")
	if err := os.WriteFile(config, []byte("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	command := exec.CommandContext(t.Context(), program, "--config.file", config, "--storage.path", dir,
		"--web.listen-address", free.Addr().String(), "--cluster.listen-address", "")
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() })
	base := "http://" + free.Addr().String()
	ready := &model.Receiver{URL: base + "/-/ready", Format: model.FormatHeartbeat}
	for deadline := time.Now().Add(time.Minute); Post(t.Context(), ready, News{}, time.Now()) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("Alertmanager did not start")
		}
	}
	return base + alertmanagerPath
}

func TestARealAlertmanagerFiresAndResolves(t *testing.T) {
	receiver, err := NewReceiver("am", startAlertmanager(t), "")
	if err != nil {
		t.Fatal(err)
	}
	tell := func(news News, want ...string) {
		t.Helper()
		if err := Post(t.Context(), receiver, news, time.Now()); err != nil {
			t.Fatal(err)
		}
		response, err := http.Get(receiver.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		var firing []struct{ Labels, Annotations map[string]string }
		if err := json.NewDecoder(response.Body).Decode(&firing); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, alert := range firing {
			got = append(got, alert.Labels["alertname"]+" "+alert.Labels["severity"]+" "+alert.Annotations["summary"])
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("it has %q, want %q", got, want)
		}
	}
	loop := []model.Problem{{ID: "1", Code: "crash-loop", Subject: model.Subject{Name: "job {{ \"w\xff", Namespace: "team"}, Cause: "a\nb", Since: time.Now()}}
	// This one is dated by a clock that is a day ahead.
	disk := []model.Problem{{ID: "2", Code: "disk-full", Critical: true, Subject: model.Subject{Name: "node n1"}, Cause: "full", Since: time.Now().Add(24 * time.Hour)}}
	const loopFires, diskFires = "crash-loop warning job {{ \"w\ufffd: a b", "disk-full critical node n1: full"
	tell(News{Started: loop}, loopFires)
	tell(News{Started: disk, Standing: loop}, loopFires, diskFires)
	tell(News{Cleared: loop, Standing: disk}, diskFires)
	tell(News{Cleared: disk})
}
