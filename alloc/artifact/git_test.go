package artifact

import (
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"testing"

	"caravan/internal/rig"
	"caravan/model"
)

// repository serves a repository whose tag v1 is followed by a change, and whose branch bad has a link that leads out.
// It asks for the header X-Token.
func repository(t *testing.T) string {
	git, root := rig.NeedProgram(t, "git"), t.TempDir()
	script := exec.Command("sh", "-ec", `
		git init -q -b main repo; cd repo
		git config user.name test; git config user.email test@example.com
		mkdir conf; printf 1 > conf/a; ln -s a conf/link
		git add .; git commit -qm one; git tag v1
		printf 2 > conf/a; git commit -qam two
		git checkout -qb bad; ln -s ../../.. out; git add .; git commit -qm bad; git checkout -q main`)
	script.Dir, script.Env = root, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
	return "git::" + withPassword(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Token") != "token" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, r)
	}))) + "/repo"
}

func TestGit(t *testing.T) {
	url := repository(t)
	for _, c := range []struct {
		rest   string
		mode   model.ArtifactMode
		limits Limits
		want   string
	}{
		{want: "local/x/conf/a=2 local/x/conf/link=2"},
		{rest: "//conf?ref=v1", want: "local/x/a=1 local/x/link=1"},
		{rest: "//conf?ref=v1&depth=1", want: "local/x/a=1 local/x/link=1"},
		{rest: "//conf/a?depth=1", mode: model.ArtifactFile, want: "local/x=2"},
		{rest: "?ref=none", want: "git checkout: fatal: invalid reference: none"},
		{rest: "?ref=bad", want: "the link out leads out of the artifact"},
		{rest: "-none", want: "not found"},
		{limits: Limits{Files: 3}, want: "limit of 3 files"},
	} {
		task := newTask(t)
		spec := model.Artifact{Source: url + c.rest, Destination: "local/x", Mode: c.mode, Headers: options{"X-Token": "token", "X-Other": "1"}}
		err := Fetch(t.Context(), spec, task, c.limits)
		if err == nil && contents(t, task) != c.want ||
			err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter")) {
			t.Errorf("%s: got %q, %v; want %q", c.rest, contents(t, task), err, c.want)
		}
	}
}

func TestStalledGitServer(t *testing.T) {
	rig.NeedProgram(t, "git")
	testStall(t, "git::")
}
