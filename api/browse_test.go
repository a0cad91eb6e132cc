package api

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"caravan/api/internal/render"
	"caravan/api/wire"
)

func TestCompactLists(t *testing.T) {
	n := start(t, 1)[0]
	const deafPort = `network {
		port "http" {}
	}
	service {
		name = "deaf"
		port = "http"
		check {
			type     = "tcp"
			interval = "1s"
			timeout  = "1s"
		}
	}`
	n.run(shellFile("Calm", "exec sleep 600", parts{group: "count = 3"}))
	n.run(shellFile("batch", "true", parts{job: `type = "batch"`}))
	n.run(shellFile("crash", "exit 1", parts{group: "restart { attempts = 0 }\nreschedule { delay = \"1h\" }"}))
	n.run(shellFile("deaf", "exec sleep 600", parts{group: deafPort}))
	settled := wire.Tally{wire.Healthy: 3, wire.Complete: 1, wire.Failed: 1, wire.Failing: 1}
	all := await(n.client, wire.AllocsPath, func(page wire.AllocPage) bool { return maps.Equal(page.States, settled) })

	for query, want := range map[string]string{
		"state=live":                         "4 [Calm.g[0] Calm.g[1] Calm.g[2] deaf.g[0]]",
		"state=live&offset=2&limit=1":        "4 [Calm.g[2]]",
		"state=failed":                       "1 [crash.g[0]]",
		"offset=99":                          "6 []",
		"job=batch":                          "1 [batch.g[0]]",
		"search=cALM.G[1":                    "1 [Calm.g[1]]",
		"prefix=" + string(all.Allocs[0].ID): "1 [Calm.g[0]]",
		"node=elsewhere":                     "0 []",
		"namespace=other":                    "0 []",
	} {
		page := get[wire.AllocPage](n.client, wire.AllocsPath+"?"+query)
		if got := fmt.Sprint(page.Total, render.Each(page.Allocs, func(a wire.AllocRow) string { return a.Name })); got != want {
			t.Errorf("allocs with %s: got %s, want %s", query, got, want)
		}
	}
	failing := get[wire.AllocPage](n.client, wire.AllocsPath+"?state=failing&by=node")
	if !maps.Equal(failing.By[string(n.agent.ID())], settled) || failing.Allocs[0].Problem == "" {
		t.Errorf("failing allocs by node: got %+v", failing)
	}

	jobs := get[wire.JobPage](n.client, wire.JobsPath).Jobs
	order := render.Each(jobs, func(j wire.JobRow) string { return j.ID })
	if !slices.Equal(order, []string{"crash", "deaf", "Calm", "batch"}) || jobs[0].Down["g"] != 1 || jobs[1].Down != nil {
		t.Errorf("the jobs are %+v", jobs)
	}
	for query, want := range map[string]int{"search=C": 3, "job=deaf": 1, "job=dea": 0, "parent=deaf": 0} {
		if got := get[wire.JobPage](n.client, wire.JobsPath+"?"+query).Total; got != want {
			t.Errorf("jobs with %s: got %d, want %d", query, got, want)
		}
	}

	equal(t, "the batch job's outcome", get[wire.JobPage](n.client, wire.JobsPath+"?outcome=succeeded").Jobs[0].ID, "batch")
	equal(t, "allocs that a stop ends", get[wire.JobPage](n.client, wire.JobsPath+"?job=Calm&forecast=stop").Forecast.Steps[wire.Stop], 3)
	equal(t, "allocs left after the forecast", get[wire.AllocPage](n.client, wire.AllocsPath+"?job=Calm").States[wire.Healthy], 3)
	n.expect(http.StatusBadRequest, "no outcome", http.MethodGet, wire.JobsPath+"?outcome=fine", nil)
	n.expect(http.StatusBadRequest, "of one job", http.MethodGet, wire.JobsPath+"?forecast=stop", nil)
	n.expect(http.StatusNotFound, "no such version", http.MethodGet, wire.JobsPath+"?job=Calm&forecast=7", nil)

	for query, complaint := range map[string]string{
		"state=asleep": "no state", "by=colour": "node or group", "limit=501": "at most 500", "offset=-1": "a whole number",
	} {
		n.expect(http.StatusBadRequest, complaint, http.MethodGet, wire.AllocsPath+"?"+query, nil)
	}
}
