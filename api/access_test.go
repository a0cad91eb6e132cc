package api

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/wire"
	"caravan/model"
)

func examplePath(e endpoint) string {
	return strings.NewReplacer("{id}", "nothing", "{name}", "none").Replace(string(e.pattern))
}

func openToTasks(e endpoint) bool {
	return e.verb == access.ReadServices || e.verb == access.ReadVariables
}

func TestEveryRouteNeedsItsRole(t *testing.T) {
	n := start(t, 1)[0]
	callers := map[model.Role]client{0: n.overTCP("")}
	for _, role := range []model.Role{model.ReadOnly, model.Deploy, model.Admin} {
		callers[role] = n.overTCP(n.token(wire.TokenRequest{Role: wire.Role(role.String())}).Secret)
	}
	task := taskClient(n)
	for _, e := range routes(nil, nil, nil, nil) {
		for role, c := range callers {
			status, _, _ := c.open(e.method, examplePath(e), nil)
			if refused := status == http.StatusForbidden; refused != (role < e.verb.Role()) || status == http.StatusInternalServerError {
				t.Errorf("%s %s needs %s, and %s got %d", e.method, e.pattern, e.verb.Role(), role, status)
			}
		}
		if !openToTasks(e) {
			task.expect(http.StatusForbidden, "a task's token", e.method, examplePath(e), nil)
		}
	}
	n.stop("agent")
}

// A route that is about one thing must be authorized for the namespace which that thing is in, whatever the URL says.
func TestEveryRouteIsAuthorizedInTheNamespaceOfItsSubject(t *testing.T) {
	n := start(t, 1)[0]
	n.run(shellFile("app", "exec sleep 1000", parts{job: `namespace = "team"`}))
	a := await(n.client, "/v1/allocations?namespace=team", func(all []*wire.AllocStub) bool { return len(all) > 0 })[0]
	deployment := get[nomad.Allocation](n.client, "/v1/allocation/"+a.ID).DeploymentID
	volume := put[nomad.HostVolumeCreateResponse](n.client, "/v1/volume/host/create",
		nomad.HostVolumeCreateRequest{Volume: &nomad.HostVolume{Name: "rows", Namespace: "team"}}).Volume
	subjects := []struct{ part, id, query string }{
		{"/action$", "app", "namespace=other&allocID=" + a.ID},
		{"/job/", "app", "namespace=team"},
		{"/volume/host/{id}", volume.ID, "namespace=other"},
		{"/data/", string(get[[]wire.Data](n.client, wire.DataPath+"?namespace=team")[0].ID), "namespace=other"},
		{"/var/", "a", "namespace=team"},
		{"/allocation/", a.ID, "namespace=other"},
		{"/fs/", a.ID, "namespace=other"},
		{"/evaluation/", a.EvalID, "namespace=other"},
		{"/deployment/", deployment, "namespace=other"},
		{"/namespace/", "team", "namespace=other"},
		{"", "x", "namespace=team"},
	}
	for _, e := range routes(n.backend, nil, nil, nil) {
		subject := subjects[slices.IndexFunc(subjects, func(s struct{ part, id, query string }) bool {
			return strings.Contains(string(e.pattern)+"$", s.part)
		})]
		c := call.New(httptest.NewRecorder(), httptest.NewRequest(e.method, "/?"+subject.query, nil))
		c.Pattern, c.ID = e.pattern, subject.id
		namespace, err := e.scope(c)
		must(t, err)
		allowed := []string{"team"}
		switch {
		case !e.verb.InNamespace():
			allowed = []string{access.Cluster}
		case e.verb == access.ReadJobs: // a list that filters its items
			allowed = append(allowed, access.AllNamespaces)
		}
		if !slices.Contains(allowed, namespace) {
			t.Errorf("%s %s is authorized for %q, want one of %q", e.method, e.pattern, namespace, allowed)
		}
	}
	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/app?namespace=team&purge=true", nil)
	n.awaitNoRemnants()
}

func TestAWriteIsAuthorizedInTheNamespaceThatItsBodyNames(t *testing.T) {
	for _, request := range []struct{ query, body, want string }{
		{"", `{}`, "default"},
		{"", `{"Job": {"Namespace": "job"}}`, "job"},
		{"", `{"Namespace": "body", "Job": {"Namespace": "job"}}`, "body"},
		{"namespace=url", `{"Namespace": "body", "Job": {"Namespace": "job"}}`, "url"},
	} {
		c := call.New(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/?"+request.query, strings.NewReader(request.body)))
		namespace, err := inBody(call.MaxBody)(c)
		must(t, err)
		equal(t, request.query+request.body, namespace, request.want)
	}
}

// The table is checked against a rule of its own, so that a slip in it does not pass as the truth.
func TestReadOnlyRoutesChangeAndRevealNothing(t *testing.T) {
	harmless := []string{"/v1/jobs/parse", "/v1/validate/job", "/v1/search", "/v1/search/fuzzy", wire.SignInPath}
	for _, e := range routes(nil, nil, nil, nil) {
		path := examplePath(e)
		writes := e.method != http.MethodGet && !slices.Contains(harmless, path)
		delicate := slices.ContainsFunc([]string{"/var", "/exec", "/submission", "/gc", "/token", "/snapshot", "/fs/", "/tar"},
			func(part string) bool { return strings.Contains(path, part) && !strings.Contains(path, "/fs/logs/") })
		if (writes || delicate || strings.HasSuffix(path, "/action")) && e.verb.Role() < model.Deploy || e.verb.Role() == 0 || writes && openToTasks(e) {
			t.Errorf("%s %s is open to %s", e.method, e.pattern, e.verb.Role())
		}
	}
}

func TestDocsListEveryRoute(t *testing.T) {
	docs, err := os.ReadFile("../docs/api.md")
	must(t, err)
	for _, e := range routes(nil, nil, nil, nil) {
		path := strings.NewReplacer("{id}", "ID", "{name}", "NAME").Replace(string(e.pattern))
		if row := fmt.Sprintf("| %s `%s` | %s", e.method, path, e.verb.Role()); !strings.Contains(string(docs), row) {
			t.Errorf("docs/api.md has no row %q", row)
		}
	}
}

func TestTokens(t *testing.T) {
	nodes := start(t, 2)
	n := nodes[0]
	n.overTCP("").expect(http.StatusForbidden, "no token", http.MethodGet, "/v1/jobs", nil)
	n.overTCP("wrong").expect(http.StatusForbidden, "not known", http.MethodGet, "/v1/jobs", nil)
	n.overTCP("").with(access.RelayHeader, "admin").expect(http.StatusForbidden, "no token", http.MethodGet, "/v1/jobs", nil)
	n.overTCP(n.adminSecret()).expect(http.StatusOK, `"admin"`, http.MethodGet, wire.SelfPath, nil)
	n.overTCP("").with("Authorization", "Bearer "+n.adminSecret()).expect(http.StatusOK, "[]", http.MethodGet, "/v1/jobs", nil)
	nodes[1].overTCP(n.adminSecret()).expect(http.StatusForbidden, "another node's", http.MethodGet, "/v1/jobs", nil)

	token := n.token(wire.TokenRequest{Role: wire.ReadOnly})
	equal(t, "address", token.Address, n.URL())
	if listed := n.send(http.MethodGet, wire.TokensPath, nil).text; !strings.Contains(listed, string(token.ID)) || strings.Contains(listed, token.Secret) {
		t.Errorf("the list of tokens is %s", listed)
	}
	n.with("X-Nomad-Token", token.Secret).expect(http.StatusForbidden, "deploy role", http.MethodDelete, "/v1/job/web", nil)
	_, _, stream := nodes[1].overTCP(token.Secret).open(http.MethodGet, "/v1/event/stream?topic=Job", nil)
	blocked := make(chan reply)
	go func() {
		blocked <- n.overTCP(token.Secret).send(http.MethodGet, "/v1/jobs?index=9000000000000000", nil)
	}()

	n.expect(http.StatusOK, "", http.MethodDelete, wire.Path(wire.TokenPath, token.ID), nil)
	equal(t, "the status of a blocking query with a revoked token", (<-blocked).status, http.StatusForbidden)
	if _, err := io.ReadAll(stream); err != io.ErrUnexpectedEOF { //nolint:errorlint // It is never wrapped.
		t.Errorf("the stream of a revoked token ended with %v", err)
	}
	nodes[1].overTCP(token.Secret).expect(http.StatusForbidden, "revoked", http.MethodGet, "/v1/jobs", nil)

	expired := n.token(wire.TokenRequest{Role: wire.Admin, TTL: time.Nanosecond})
	n.overTCP(expired.Secret).expect(http.StatusForbidden, "expired at", http.MethodGet, "/v1/jobs", nil)
}

func TestRawExecIsARightOfItsOwn(t *testing.T) {
	nodes := start(t, 2)
	n := nodes[0]
	plain := n.overTCP(n.token(wire.TokenRequest{Role: wire.Deploy}).Secret)
	trusted := n.overTCP(n.token(wire.TokenRequest{Role: wire.Deploy, RawExec: true}).Secret)
	refused := func(method, path string, body any) {
		t.Helper()
		plain.expect(http.StatusForbidden, "-raw-exec", method, path, body)
	}

	refused(http.MethodPut, "/v1/jobs", registration(t, webFile("one", "")))
	trusted.run(webFile("one", ""))
	for _, a := range n.awaitAllocs("web", 2, "running") { // one is on the other node
		refused(http.MethodGet, "/v1/client/allocation/"+a.ID+"/exec?command="+url.QueryEscape(`["id"]`), nil)
		refused(http.MethodGet, "/v1/job/web/action?action=greet&allocID="+a.ID, nil)
	}
	refused(http.MethodPut, "/v1/var/nomad/jobs/web", `{"Items": {"script": "id"}}`)
	for _, unread := range []string{"nomad/jobs/other", "nomad/jobs", "nomad/jobs/web/g", "consul/db"} {
		put[nomad.Variable](plain, "/v1/var/"+unread, `{"Items": {"script": "id"}}`)
	}

	plain.run(dockerFile("web", "x"))
	refused(http.MethodPut, "/v1/job/web/revert", `{"JobVersion": 0}`)
	refused(http.MethodPut, "/v1/job/web/stable", `{"JobVersion": 0, "Stable": true}`)
	put[wire.RegisterResponse](trusted, "/v1/job/web/revert", `{"JobVersion": 0}`)

	trusted.run(shellFile("work", "true", parts{job: "type = \"batch\"\nparameterized {}"}))
	refused(http.MethodPut, "/v1/job/work/dispatch", nil)
}

func TestAVariableIsGuardedWhileAnEarlierVersionCanReadIt(t *testing.T) {
	const path, script = "/v1/var/nomad/jobs/web", `{"Items": {"script": "id"}}`
	n := start(t, 1)[0]
	plain := n.overTCP(n.token(wire.TokenRequest{Role: wire.Deploy}).Secret)
	n.run(webFile("one", ""))
	n.awaitAllocs("web", 2, "running")

	// The new version has no raw_exec task, but its canary leaves the old allocs running.
	plain.run(strings.Replace(dockerFile("web", "x"), `group "g" {`, "group \"g\" {\ncount = 2\nupdate { canary = 1 }", 1))
	plain.expect(http.StatusForbidden, "-raw-exec", http.MethodPut, path, script)

	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/job/web?purge=true", nil)
	n.awaitNoRemnants()
	put[nomad.Variable](plain, path, script)
}

func TestANamespaceHasOneRuleForItsName(t *testing.T) {
	const items = `{"Items": {"a": "b"}}`
	n := start(t, 1)[0]
	n.run(shellFile("app", "true", parts{job: "type = \"batch\"\nnamespace = \"team_a\""}))
	put[nomad.Variable](n.client, "/v1/var/nomad/jobs/app?namespace=team_a", items)

	// With a slash in it, a namespace would name another's records.
	n.expect(http.StatusBadRequest, "a namespace's name", http.MethodDelete, "/v1/var/jobs/app?namespace=team_a/nomad", nil)
	get[nomad.Variable](n.client, "/v1/var/nomad/jobs/app?namespace=team_a")
}

func TestReadOnlySeesNoSecret(t *testing.T) {
	const secret = "hunter2"
	n := start(t, 1)[0]
	n.run(dockerFile("app", secret+"old"))
	n.run(dockerFile("app", secret))
	put[nomad.Variable](n.client, "/v1/var/"+secret, `{"Items": {"a": "b"}}`)
	n.expect(http.StatusOK, secret, http.MethodGet, "/v1/job/app", nil)

	reader := n.overTCP(n.token(wire.TokenRequest{Role: wire.ReadOnly}).Secret)
	events := reader.subscribe("topic=Job&index=1")
	seen := []string{
		reader.expect(http.StatusOK, "registry.invalid", http.MethodGet, "/v1/job/app", nil).text,
		reader.expect(http.StatusOK, "registry.invalid", http.MethodGet, "/v1/job/app/versions?diffs=true", nil).text,
		reader.expect(http.StatusOK, "app", http.MethodPut, "/v1/search", `{"Context": "all"}`).text,
		fmt.Sprint(events.next().Payload),
	}
	for _, text := range seen {
		if strings.Contains(text, secret) {
			t.Errorf("a read-only token saw %s", text)
		}
	}
	guess := "/v1/jobs?filter=" + url.QueryEscape(`TaskGroups.0.Tasks.0.Config.auth.0.password == "`+secret+`"`)
	equal(t, "jobs that an admin finds by password", len(get[[]nomad.JobListStub](n.client, guess)), 1)
	equal(t, "jobs that a reader finds by password", len(get[[]nomad.JobListStub](reader, guess)), 0)
}

// taskClient runs a job with an identity, and returns a client with its socket and token.
func taskClient(n *testNode) client {
	n.tb.Helper()
	n.run(shellFile("agent", "exec sleep 1000", parts{task: "identity { file = true }"}))
	a := n.awaitAllocs("agent", 1, "running")[0]
	secrets, err := os.Open(filepath.Join(n.agent.Allocs().Dir(model.AllocID(a.ID)).Path(), "t", "secrets"))
	must(n.tb, err)
	n.tb.Cleanup(func() { secrets.Close() })
	token, err := os.ReadFile(filepath.Join(secrets.Name(), "nomad_token"))
	must(n.tb, err)
	return socketClient(n.tb, fmt.Sprintf("/proc/self/fd/%d/api.sock", secrets.Fd())).with("X-Nomad-Token", string(token))
}

func TestTaskAPI(t *testing.T) {
	n := start(t, 1)[0]
	for _, path := range []string{"nomad/jobs/agent", "nomad/jobs/other"} {
		put[nomad.Variable](n.client, "/v1/var/"+path, `{"Items": {"a": "b"}}`)
	}
	task := taskClient(n)
	task.with("X-Nomad-Token", "").expect(http.StatusForbidden, "no token", http.MethodGet, "/v1/services", nil)
	task.expect(http.StatusOK, "[]", http.MethodGet, "/v1/services", nil)
	task.expect(http.StatusOK, `"a":"b"`, http.MethodGet, "/v1/var/nomad/jobs/agent", nil)
	task.expect(http.StatusForbidden, "own variables", http.MethodGet, "/v1/var/nomad/jobs/other", nil)
	equal(t, "variables listed", len(get[[]nomad.VariableMetadata](task, "/v1/vars")), 1)
	task.expect(http.StatusForbidden, "", http.MethodGet, "/v1/event/stream?topic=Service&topic=Job", nil)

	outside := n.overTCP(task.header.Get("X-Nomad-Token"))
	_, _, stream := outside.open(http.MethodGet, "/v1/event/stream?topic=Service", nil)
	n.stop("agent")
	if _, err := io.ReadAll(stream); err != io.ErrUnexpectedEOF { //nolint:errorlint // It is never wrapped.
		t.Errorf("the stream of an ended task ended with %v", err)
	}
	outside.expect(http.StatusForbidden, "not known", http.MethodGet, "/v1/services", nil)
}

func TestDashboardSession(t *testing.T) {
	n := start(t, 1)[0]
	token := n.token(wire.TokenRequest{Role: wire.Deploy})
	link := strings.TrimPrefix(put[wire.SignIn](n.overTCP(token.Secret), wire.SignInPath, nil).URL, n.URL())

	browser := n.overTCP("")
	browser.http.Jar, _ = cookiejar.New(nil)
	browser.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	browser.expect(http.StatusOK, "<html", http.MethodGet, "/ui/", nil)
	browser.expect(http.StatusForbidden, "no token", http.MethodGet, wire.SelfPath, nil)
	signedIn := browser.expect(http.StatusSeeOther, "", http.MethodGet, link, nil)
	cookie, err := http.ParseSetCookie(signedIn.header.Get("Set-Cookie"))
	must(t, err)
	equal(t, "the cookie is guarded", cookie.HttpOnly && cookie.SameSite == http.SameSiteStrictMode, true)
	reused := browser.expect(http.StatusSeeOther, deadLinkPath, http.MethodGet, link, nil)
	equal(t, "the cookie for a used link", reused.header.Get("Set-Cookie"), "")

	// The cookie is all that a task on another port of the node is sent.
	browser.expect(http.StatusForbidden, "sign-in link", http.MethodGet, wire.SelfPath, nil)
	browser = browser.withProofIn(signedIn)
	equal(t, "role", get[wire.Token](browser, wire.SelfPath).Role, wire.Deploy)
	browser.with("Sec-Fetch-Site", "same-origin").expect(http.StatusOK, "", http.MethodPut, "/v1/var/a", `{"Items": {"a": "b"}}`)
	for _, foreign := range []client{browser.with("Sec-Fetch-Site", "same-site"), browser.with("Origin", "http://127.0.0.1:1")} {
		foreign.expect(http.StatusForbidden, "another site", http.MethodDelete, "/v1/var/a", nil)
		foreign.expect(http.StatusForbidden, "another site", http.MethodGet, "/v1/client/allocation/a/exec", nil)
	}
	n.expect(http.StatusOK, "", http.MethodDelete, wire.Path(wire.TokenPath, token.ID), nil)
	browser.expect(http.StatusForbidden, "session has ended", http.MethodGet, wire.SelfPath, nil)
}
