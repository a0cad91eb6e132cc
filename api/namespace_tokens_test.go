package api

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/api/wire"
	"caravan/model"
	"caravan/store"
)

// foreign is the namespace that the tokens of these tests are not for. It is also part of every name in it.
const foreign = "zebra"

// twoNamespaces is a cluster of two nodes, with the same things in the namespaces team and zebra. What lasts is on the
// second node, so the first has to relay.
type twoNamespaces struct {
	*testNode

	far *testNode
	// scoped has the most rights that a token for team can have.
	scoped client
}

func startTwoNamespaces(t *testing.T) twoNamespaces {
	nodes := start(t, 2)
	n := nodes[0]
	for _, name := range []string{"team", foreign} {
		n.run(shellFile(name, "echo "+name+"; exec sleep 1000", parts{
			job: fmt.Sprintf("namespace = %q\nconstraint {\nattribute = \"${node.unique.name}\"\nvalue = \"n2\"\n}", name),
			group: fmt.Sprintf(`update { min_healthy_time = "10ms" }
				scaling { max = 2 }
				service { name = %q }`, name),
			task: `action "greet" { command = "/bin/true" }`,
		}))
		for _, path := range []string{name, name + "/second"} {
			put[nomad.Variable](n.client, "/v1/var/"+path+"?namespace="+name, `{"Items": {"a": "b"}}`)
		}
		put[nomad.HostVolumeCreateResponse](n.client, "/v1/volume/host/create", nomad.HostVolumeCreateRequest{Volume: &nomad.HostVolume{
			Namespace: name, Name: name, PluginID: "mkdir", NodeID: string(nodes[1].agent.ID()),
		}})
		n.run(shellFile(name+"-failure", "exit 1", parts{
			job: fmt.Sprintf("type = \"batch\"\nnamespace = %q", name), group: "restart { attempts = 0 }\nreschedule { attempts = 0 }",
		}))
		await(n.client, wire.ProblemsPath+"?namespace="+name, func(all []wire.Notice) bool {
			return slices.ContainsFunc(all, func(p wire.Notice) bool { return strings.Contains(p.Subject, name) })
		})
		await(n.client, "/v1/job/"+name+"/deployment?namespace="+name, func(d *nomad.Deployment) bool {
			return d != nil && d.Status == nomad.DeploymentStatusSuccessful
		})
	}
	token := n.token(wire.TokenRequest{Role: wire.Deploy, RawExec: true, Namespaces: []string{"team"}})
	return twoNamespaces{n, nodes[1], n.overTCP(token.Secret)}
}

// idsOnlyIn returns the IDs that an admin finds in any list of one namespace, and in no list of the other.
func (c twoNamespaces) idsOnlyIn(namespace, other string) []string {
	field := regexp.MustCompile(`ID":"([\w-]{8,})"`)
	listed := func(namespace string) (ids []string) {
		for _, e := range routes(nil, nil, nil, nil) {
			if e.method == http.MethodGet && e.verb.InNamespace() && !strings.Contains(string(e.pattern), "{") && !endless(e) {
				for _, match := range field.FindAllStringSubmatch(c.ask(e, "", "namespace="+namespace).text, -1) {
					ids = append(ids, match[1])
				}
			}
		}
		slices.Sort(ids)
		return slices.Compact(ids)
	}
	shared := listed(other)
	return slices.DeleteFunc(listed(namespace), func(id string) bool { return slices.Contains(shared, id) })
}

func endless(e endpoint) bool { return strings.Contains(string(e.pattern), "/stream") }

// ask makes a request of a route. Of an answer that may never end, it reads only the status.
func (c client) ask(e endpoint, id, query string) reply {
	path := strings.NewReplacer("{id}", id, "{name}", "none").Replace(string(e.pattern)) + "?" + query
	if e.pattern == "/v1/volumes" {
		path += "&type=host"
	}
	if endless(e) {
		status, header, _ := c.open(e.method, path, nil)
		return reply{status: status, header: header}
	}
	if strings.HasPrefix(path, "/v1/search") {
		return c.send(e.method, path, `{"Context": "all"}`)
	}
	return c.send(e.method, path, nil)
}

// Every route is asked about everything of another namespace, in every way of naming a namespace.
func TestNoRouteLeadsOutOfATokensNamespace(t *testing.T) {
	c := startTwoNamespaces(t)
	const unknown = "00000000-0000-0000-0000-000000000000"
	alloc := get[[]*wire.AllocStub](c.client, "/v1/job/zebra/allocations?namespace="+foreign)[0]
	far := string(c.far.agent.ID())
	secrets := slices.DeleteFunc(append(c.idsOnlyIn(foreign, "team"), foreign, alloc.ID), func(id string) bool { return c.node(model.NodeID(id)) != nil })
	state := func() model.Index {
		return store.Get(c.store, func(v *store.View) model.Index {
			return v.Index(store.JobTopic(model.JobKey{Namespace: foreign, ID: foreign}))
		})
	}
	before := state()

	for _, e := range routes(nil, nil, nil, nil) {
		ids := []string{unknown}
		if strings.Contains(string(e.pattern), "{id}") {
			ids = slices.Concat(ids, secrets, []string{far, nomad.NodePoolDefault})
		}
		tried := e.method != http.MethodGet || !e.verb.InNamespace()
		for _, namespace := range []string{foreign, "team", access.AllNamespaces, ""} {
			query := url.Values{"namespace": {namespace}, "node_id": {far}, "allocID": {alloc.ID}, "task": {"t"}, "type": {"stdout"}}
			if !strings.Contains(string(e.pattern), "/logs") {
				query.Del("type")
			}
			var ofUnknown reply
			for _, id := range ids {
				got := c.scoped.ask(e, id, query.Encode())
				request := fmt.Sprintf("%s %s, about %s in the namespace %q,", e.method, e.pattern, id, namespace)
				shown := got.text
				if got.status >= http.StatusBadRequest { // an error may repeat what was asked
					shown = strings.ReplaceAll(shown, id, "")
				}
				if at := slices.IndexFunc(secrets, func(secret string) bool { return strings.Contains(shown, secret) }); at >= 0 {
					t.Errorf("%s shows %s: %.300s", request, secrets[at], got.text)
				}
				if id == unknown {
					ofUnknown = got
				} else if slices.Contains(secrets, id) && got.status != http.StatusForbidden && got.status != ofUnknown.status {
					t.Errorf("%s got %d, and about nothing it got %d", request, got.status, ofUnknown.status)
				}
				if namespace == foreign && e.verb.Role() > model.ReadOnly && got.status < http.StatusBadRequest {
					t.Errorf("%s got %d", request, got.status)
				}
				if !tried {
					admins := c.ask(e, id, query.Encode())
					tried = admins.status != got.status || strings.Contains(admins.text, foreign)
				}
			}
		}
		if !tried {
			t.Errorf("%s %s shows an admin no more than it shows the token; give startTwoNamespaces what it reads", e.method, e.pattern)
		}
	}
	equal(t, "the index of the other namespace's job", state(), before)
	get[nomad.Variable](c.client, "/v1/var/"+foreign+"?namespace="+foreign)
}

func TestATokenWorksInItsNamespace(t *testing.T) {
	c := startTwoNamespaces(t)
	equal(t, "allocs listed", len(get[[]*wire.AllocStub](c.scoped, "/v1/allocations?namespace=*")), 2)
	allocs := get[[]*wire.AllocStub](c.scoped, "/v1/job/team/allocations?namespace=team")
	c.scoped.expect(http.StatusOK, "secrets", http.MethodGet, "/v1/client/fs/ls/"+allocs[0].ID+"?path=t", nil)
	c.scoped.expect(http.StatusOK, `"Namespaces":["team"]`, http.MethodGet, wire.SelfPath, nil)
	for _, path := range []string{wire.StatusPath, "/v1/metrics"} {
		c.scoped.expect(http.StatusOK, `"team"`, http.MethodGet, path+"?node_id="+string(c.far.agent.ID()), nil)
	}
	c.scoped.expect(http.StatusOK, "n2", http.MethodGet, "/v1/nodes", nil)
	c.scoped.expect(http.StatusForbidden, "only for the namespace team", http.MethodGet, "/v1/jobs", nil)
	c.scoped.expect(http.StatusForbidden, "only for", http.MethodPut, "/v1/jobs",
		registration(t, shellFile("x", "true", parts{job: `namespace = "zebra"`})))

	t.Run("a page that is kept for an admin", func(t *testing.T) {
		const list = "/v1/vars?namespace=*&per_page=1"
		next := c.send(http.MethodGet, list, nil).header.Get("X-Nomad-NextToken")
		page := c.scoped.expect(http.StatusOK, "team/second", http.MethodGet, list+"&next_token="+next, nil)
		equal(t, "the place of the next page", page.header.Get("X-Nomad-NextToken"), "")
	})
	t.Run("events", func(t *testing.T) {
		events := c.scoped.subscribe("namespace=*&index=1")
		for _, name := range []string{foreign, "team"} {
			c.run(shellFile(name+"-last", "true", parts{job: fmt.Sprintf("type = \"batch\"\nnamespace = %q", name)}))
		}
		for last := false; !last; {
			event := events.next()
			if text := fmt.Sprint(event); strings.Contains(text, foreign) {
				t.Errorf("got the event %.300s", text)
			}
			last = event.Key == "team-last"
		}
	})
}

// The cause of a full disk names the jobs whose data fills it, whatever their namespace.
func TestNoRouteShowsATokenTheCauseOfANodesCondition(t *testing.T) {
	const cause = "is nearly full"
	n, _ := scrape(t)
	scoped := n.overTCP(n.token(wire.TokenRequest{Role: wire.Deploy, RawExec: true, Namespaces: []string{"team"}}).Secret)
	file := shellFile("app", "exec sleep 1000", parts{job: `namespace = "team"`})
	scoped.run(file)
	n.expect(http.StatusOK, cause, http.MethodGet, wire.Path(wire.WhyPath, "app")+"?namespace=team", nil)
	shown := map[string]string{
		"a plan":   scoped.expect(http.StatusOK, "", http.MethodPut, "/v1/job/app/plan", registration(t, file)).text,
		"an event": fmt.Sprint(scoped.subscribe("topic=Node&namespace=team&index=1").next()),
	}
	for _, e := range routes(nil, nil, nil, nil) {
		if e.method == http.MethodGet {
			for _, id := range []string{"app", string(n.agent.ID())} {
				shown[string(e.pattern)] += scoped.ask(e, id, "namespace=team").text
			}
		}
	}
	for where, text := range shown {
		if strings.Contains(text, cause) {
			t.Errorf("%s shows %.2000s", where, text)
		}
	}
}

func TestATokensNamespacesAreChecked(t *testing.T) {
	n := start(t, 1)[0]
	for complaint, request := range map[string]wire.TokenRequest{
		"root on every node": {Role: wire.Admin, Namespaces: []string{"team"}},
		`not "*"`:            {Role: wire.Deploy, Namespaces: []string{"*"}},
		`not ""`:             {Role: wire.Deploy, Namespaces: []string{"team", ""}},
		"up to 100":          {Role: wire.Deploy, Namespaces: slices.Repeat([]string{"team"}, 101)},
	} {
		request.Name = "test"
		n.expect(http.StatusBadRequest, complaint, http.MethodPut, wire.TokensPath, request)
	}
}

// The first release finds a token by the SHA-256 of its secret, and drops its namespaces when it restores a snapshot.
func TestTheFirstReleaseCannotWidenAToken(t *testing.T) {
	n := start(t, 1)[0]
	secret := n.token(wire.TokenRequest{Role: wire.Deploy, Namespaces: []string{"team"}}).Secret
	n.store.Write(func(tx *store.Tx) {
		equal(t, "the token that the first release finds", tx.Token(access.HashOf(secret)), nil)
		erased := *tx.Tokens()[0]
		erased.Namespaces = nil
		tx.PutAsked(&erased)
	})
	n.overTCP(secret).expect(http.StatusForbidden, "lost its namespaces", http.MethodGet, "/v1/jobs", nil)
}
