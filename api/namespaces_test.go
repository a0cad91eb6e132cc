package api

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/wire"
	"caravan/model"
)

func TestDeletingANamespaceLeavesItsStoppedJobs(t *testing.T) {
	n := start(t, 1)[0]
	for name, described := range map[string]bool{"described": true, "implied": false} {
		path, jobPath := "/v1/namespace/"+name, "/v1/job/db?namespace="+name
		if described {
			n.expect(http.StatusOK, "", http.MethodPut, path, `{"Description": "x"}`)
		}
		file := shellFile("db", "exec sleep 1000", parts{job: `namespace = "` + name + `"`})
		n.run(file)
		allocs := await(n.client, "/v1/allocations?namespace="+name, func(all []nomad.AllocationListStub) bool {
			return len(all) == 1 && all[0].ClientStatus == "running"
		})
		data := filepath.Join(n.agent.Allocs().Dir(model.AllocID(allocs[0].ID)).Path(), "alloc", "data", "rows")
		must(t, os.WriteFile(data, nil, 0o600))
		n.expect(http.StatusConflict, "has non-terminal jobs", http.MethodDelete, path, nil)
		stop := func() {
			n.expect(http.StatusOK, "", http.MethodDelete, jobPath, nil)
			await(n.client, jobPath, func(job nomad.Job) bool { return *job.Status == "dead" })
		}
		stop()

		n.expect(http.StatusOK, "", http.MethodDelete, path, nil)
		n.expect(http.StatusNotFound, "", http.MethodGet, path, nil)
		n.expect(http.StatusNotFound, "", http.MethodDelete, path, nil)
		n.expect(http.StatusOK, `"Stop":true`, http.MethodGet, jobPath, nil)
		_, err := os.Stat(data)
		must(t, err)

		n.run(file)
		stop()
		n.expect(http.StatusOK, `"Description":""`, http.MethodGet, path, nil)
	}
}

func TestStoppingAJobThatIsGoneSucceeds(t *testing.T) {
	n := start(t, 2)[0]
	for _, query := range []string{"", "?purge=true", "?namespace=nowhere"} {
		n.expect(http.StatusOK, `"EvalID":""`, http.MethodDelete, "/v1/job/gone"+query, nil)
	}
	n.expect(http.StatusOK, "[]", http.MethodGet, "/v1/jobs?namespace=*", nil)
}

func TestASnapshotBringsBackANamespaceThatWasDeletedWithADeadJobInIt(t *testing.T) {
	n := start(t, 1)[0]
	n.expect(http.StatusOK, "", http.MethodPut, "/v1/namespace/team", `{"Description": "ours"}`)
	n.run(shellFile("work", "true", parts{job: "type = \"batch\"\nnamespace = \"team\""}))
	await(n.client, "/v1/job/work?namespace=team", func(job nomad.Job) bool { return *job.Status == "dead" })
	before := n.expect(http.StatusOK, "", http.MethodGet, wire.SnapshotPath, nil).text
	n.expect(http.StatusOK, "", http.MethodDelete, "/v1/namespace/team", nil)
	after := n.expect(http.StatusOK, "", http.MethodGet, wire.SnapshotPath, nil).text
	for _, snapshot := range []string{before, after} {
		n.expect(http.StatusOK, "", http.MethodPut, wire.SnapshotPath+"?overwrite=true", snapshot)
		n.expect(http.StatusOK, "ours", http.MethodGet, "/v1/namespace/team", nil)
	}
}
