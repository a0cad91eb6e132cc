package workloads_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

func TestTaskTokenReadsServicesAndOwnVariables(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 1).start()
	s.setWord("app", "mine")
	s.setWord("other", "theirs")
	id := s.launch(job{name: "app", group: block("network", `port "http" {}`) + service("app"), tasks: []task{{
		script: "ln -s $NOMAD_SECRETS_DIR/api.sock $OUT/api.sock; echo $NOMAD_TOKEN > $OUT/token; " + idle, more: "identity { env = true }",
	}}}, "running")
	s.until("the token", func() error { return harness.Equal(len(s.cluster.Lines("token")), 1) })
	token, own := s.cluster.Lines("token")[0], filepath.Join(s.cluster.Out, "api.sock")

	ask := func(socket, token, request string) error {
		method, rest, _ := strings.Cut(request, " ")
		path, want, _ := strings.Cut(rest, " ")
		r, err := http.NewRequest(method, "http://localhost"+path, strings.NewReader("{}"))
		s.must(err)
		r.Header.Set("X-Nomad-Token", token)
		response, err := webClient(&http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", socket)
		}}).Do(r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return harness.Equal(fmt.Sprint(path, " ", response.StatusCode), path+" "+want)
	}
	for _, request := range []string{
		"GET /v1/services 200", "GET /v1/service/app 200", "GET /v1/var/nomad/jobs/app 200",
		"GET /v1/var/nomad/jobs/other 403", "PUT /v1/var/nomad/jobs/app 403", "GET /v1/jobs 403", "GET /v1/nodes 403",
		"GET /v1/allocation/" + id + " 403", "GET /v1/client/fs/ls/" + id + " 403", "DELETE /v1/job/app 403",
	} {
		s.must(ask(own, token, request))
	}
	s.must(ask(own, "", "GET /v1/services 403"))
	if listed := s.Run("var", "list", "-token", token, "-out", "terse"); listed != "nomad/jobs/app\n" {
		t.Errorf("the token lists %q", listed)
	}

	s.Kill()
	s.Start()
	s.until("the socket to be served again", func() error { return ask(own, token, "GET /v1/services 200") })
	s.Run("job", "stop", "app")
	s.must(ask(s.Path("agent.sock"), token, "GET /v1/services 403"))
}
