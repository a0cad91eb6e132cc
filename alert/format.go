package alert

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"caravan/internal/redact"
	"caravan/internal/times"
	"caravan/model"
)

const (
	// The most bytes of text in one message. Discord refuses over 2,000 characters, and ntfy turns over 4,096 bytes into
	// an attachment. Slack takes more, but nobody would read it.
	discordBytes = 1900
	chatBytes    = 3800
	// lineBytes bounds one subject, cause or remedy, so that the worst problem always fits.
	lineBytes = 500
	// alertmanagerLease is how long Alertmanager keeps an alert that is not repeated. It outlasts a takeover and retries.
	alertmanagerLease = 5 * repeatEvery
)

// message is an HTTP request, without its URL.
type message struct {
	method string
	header http.Header
	body   []byte
}

func compose(format model.AlertFormat, news News, now time.Time) message {
	switch format {
	case model.FormatHeartbeat:
		return message{method: http.MethodGet, header: http.Header{}}
	case model.FormatSlack:
		return slack(news)
	case model.FormatDiscord:
		return discord(news)
	case model.FormatNtfy:
		return ntfy(news)
	case model.FormatAlertmanager:
		return alertmanager(news, now)
	default:
		return plainJSON(news)
	}
}

func inJSON[T any](body T) message {
	encoded, _ := json.Marshal(body) // it holds only text, numbers and times
	return message{http.MethodPost, http.Header{"Content-Type": {"application/json"}}, encoded}
}

// line makes users' text safe to show. A line break in the output of a check could otherwise pass for another problem.
func line(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(redact.Text(text), "\ufffd"), func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	text = strings.Join(words, " ")
	if len(text) > lineBytes {
		return strings.ToValidUTF8(text[:lineBytes], "") + "..."
	}
	return text
}

// title holds no user's text, so it is safe in a header.
func title(news News) string {
	var parts []string
	if n := len(news.Started); n == 1 {
		parts = append(parts, "1 new problem")
	} else if n > 1 {
		parts = append(parts, fmt.Sprintf("%d new problems", n))
	}
	if n := len(news.Cleared); n > 0 {
		parts = append(parts, fmt.Sprintf("%d cleared", n))
	}
	return "Caravan: " + strings.Join(parts, ", ")
}

// text lists as much of the news as fits, the worst first, and counts the rest.
func text(news News, limit int) string {
	var entries []string
	for _, p := range news.Started {
		entries = append(entries, fmt.Sprintf("[%s] %s: %s\n    %s\n", p.Severity(), line(p.Subject.Name), line(p.Cause), line(p.Remedy)))
	}
	for _, p := range news.Cleared {
		entries = append(entries, fmt.Sprintf("[cleared] %s: %s\n", line(p.Subject.Name), p.Code))
	}
	const roomForTheCount = 64
	var out strings.Builder
	for i, entry := range entries {
		if out.Len()+len(entry) > limit-roomForTheCount {
			fmt.Fprintf(&out, "and %d more: agent problem list\n", len(entries)-i)
			break
		}
		out.WriteString(entry)
	}
	return out.String()
}

func plainJSON(news News) message {
	type item struct {
		ID                       model.ProblemID
		Code                     model.ProblemCode
		Severity, Subject        string
		Namespace, JobID, NodeID string `json:",omitempty"`
		Cause, Remedy            string
		Since                    time.Time
	}
	items := func(problems []model.Problem) []item {
		items := []item{}
		for _, p := range problems {
			s := p.Subject
			items = append(items, item{p.ID, p.Code, p.Severity(), s.Name, s.Namespace, s.Job, string(s.Node), line(p.Cause), p.Remedy, p.Since.UTC()})
		}
		return items
	}
	return inJSON(struct {
		Title            string
		Started, Cleared []item
	}{title(news), items(news.Started), items(news.Cleared)})
}

// slack turns formatting off, and escapes the three characters with which a text could mention people or forge a link.
func slack(news News) message {
	return inJSON(struct {
		Text        string `json:"text"`
		Markdown    bool   `json:"mrkdwn"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(title(news) + "\n" + text(news, chatBytes))})
}

// discord cannot turn formatting off, so the text goes into a code block that it cannot close. No mention is allowed.
func discord(news News) message {
	type mentions struct {
		Parse []string `json:"parse"`
	}
	return inJSON(struct {
		Content  string   `json:"content"`
		Mentions mentions `json:"allowed_mentions"`
	}{title(news) + "\n```\n" + strings.ReplaceAll(text(news, discordBytes), "`", "'") + "```", mentions{[]string{}}})
}

// ntfy shows a body as plain text unless a header asks for Markdown.
func ntfy(news News) message {
	priority, tag := "default", "warning"
	switch {
	case len(news.Started) == 0:
		priority, tag = "low", "white_check_mark"
	case slices.ContainsFunc(news.Started, func(p model.Problem) bool { return p.Critical }):
		priority, tag = "high", "rotating_light"
	}
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {title(news)}, "Priority": {priority}, "Tags": {tag}}
	return message{http.MethodPost, header, []byte(text(news, chatBytes))}
}

// alertmanager repeats the problems that go on, because it takes an alert that is not repeated for resolved. Labels
// identify an alert, so they hold nothing that changes while a problem lasts.
func alertmanager(news News, now time.Time) message {
	type alert struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
		StartsAt    time.Time         `json:"startsAt"`
		EndsAt      time.Time         `json:"endsAt"`
	}
	var alerts []alert
	add := func(problems []model.Problem, ends time.Time) {
		for _, p := range problems {
			labels := map[string]string{
				"alertname": string(p.Code), "source": "caravan", "problem": string(p.ID), "severity": p.Severity(), "subject": line(p.Subject.Name),
			}
			if p.Subject.Namespace != "" {
				labels["namespace"] = p.Subject.Namespace
			}
			annotations := map[string]string{"summary": line(p.Subject.Name) + ": " + line(p.Cause), "description": line(p.Remedy)}
			// It refuses an alert that ends before it starts, as one dated by a fast clock would.
			alerts = append(alerts, alert{labels, annotations, times.Earliest(p.Since, now).UTC(), ends.UTC()})
		}
	}
	add(slices.Concat(news.Started, news.Standing), now.Add(alertmanagerLease))
	add(news.Cleared, now)
	return inJSON(alerts)
}
