package api

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/wire"
)

// The test puts a URL wherever one can be written, and then reads every route. So a new route is covered too.
func TestAReaderSeesThePasswordOfNoURL(t *testing.T) {
	const password = "hunter2"
	n := start(t, 1)[0]
	secret := strings.Replace(n.URL(), "://", "://ci:"+password+"@", 1) + "/file?token=" + password
	withSecret := func(text string) string { return strings.ReplaceAll(text, "URL", secret) }
	for _, version := range []string{"1", "2"} {
		n.run(withSecret(shellFile("app", "true URL", parts{
			job: `type = "batch"
			meta { url = "URL` + version + `" }`,
			group: `restart { attempts = 0 }
			reschedule { attempts = 0 }
			scaling {
			  max = 2
			  policy { source = "URL" }
			}`,
			task: `env { A = "URL" }
			artifact {
			  source = "URL"
			  options { checksum = "file:URL" }
			}
			template {
			  data        = "A=URL"
			  destination = "local/a"
			}
			action "fetch" {
			  command = "curl"
			  args    = ["URL"]
			}`,
		})))
		await(n.client, "/v1/job/app", func(job nomad.Job) bool { return *job.Status == "dead" })
	}
	node := string(n.agent.ID())
	for path, body := range map[string]string{
		"/v1/job/app/scale":     `{"Target": {"Group": "g"}, "Message": "URL", "Meta": {"a": "URL"}}`,
		"/v1/client/metadata":   `{"Meta": {"url": "URL"}}`,
		"/v1/namespace/default": `{"Description": "URL", "Meta": {"url": "URL"}}`,
	} {
		n.expect(http.StatusOK, "", http.MethodPut, path, withSecret(body))
	}
	n.expect(http.StatusOK, password, http.MethodGet, "/v1/job/app", nil)

	reader := n.overTCP(n.token(wire.TokenRequest{Role: wire.ReadOnly}).Secret)
	a := get[[]nomad.AllocationListStub](n.client, "/v1/allocations")[0]
	ids := []string{"app", "default", node, a.ID, a.EvalID, get[[]nomad.ScalingPolicyListStub](n.client, "/v1/scaling/policies")[0].ID}
	for _, e := range routes(nil, nil, nil, nil) {
		if e.method != http.MethodGet || e.verb == access.ReadServices {
			continue
		}
		for _, id := range ids {
			path := strings.Replace(string(e.pattern), "{id}", id, 1) + "?meta=true&diffs=true"
			if text := reader.send(http.MethodGet, path, nil).text; strings.Contains(text, password) {
				t.Errorf("%s shows %s", path, text)
			}
			if !strings.Contains(string(e.pattern), "{id}") {
				break
			}
		}
	}
	for _, topic := range []string{"Job", "Allocation", "Node"} {
		if text := fmt.Sprint(reader.subscribe("index=1&topic=" + topic).next().Payload); strings.Contains(text, password) {
			t.Errorf("an event shows %s", text)
		}
	}
	for _, list := range []string{"/v1/jobs", "/v1/nodes", "/v1/namespaces"} {
		guess := list + "?filter=" + url.QueryEscape(`Meta.url matches "`+password+`"`)
		equal(t, "what an admin finds in "+list, len(get[[]struct{}](n.client, guess)), 1)
		equal(t, "what a reader finds in "+list, len(get[[]struct{}](reader, guess)), 0)
	}
}
