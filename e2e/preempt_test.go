package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

func TestAServiceTakesThePortOfLessImportantWorkAndGivesItBack(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	const port = "network {\nport \"http\" { static = 18573 }\n}"
	n.RunJob(harness.Job{ID: "low", Job: "priority = 20", Group: port}.String())
	awaitIdle(t, c, "low", 1)
	expectText(t, n.Run("operator", "scheduler", "get-config"), "system jobs may preempt", "service jobs may not preempt")
	expectRefusal(t, n.Try("operator", "scheduler", "set-config", "-check-index=7", "-preempt-service-scheduler=true"), "has changed")
	n.Run("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
	expectText(t, n.Run("operator", "scheduler", "get-config"), "system jobs may preempt", "service jobs may preempt")

	high := harness.Job{ID: "high", Group: port}.String()
	expectText(t, n.TryJob("plan", high).String(), "1 create", "1 preempt", "low.g[0]", "preempted")
	n.RunJob(high)
	awaitIdle(t, c, "high", 1)
	awaitIdle(t, c, "low", 0)
	expect(t, "the victim's desired status", allocs(t, n, "low")[0].DesiredStatus, "evict")
	expect(t, "the victims", strings.Join(allocs(t, n, "high")[0].PreemptedAllocations, " "), allocs(t, n, "low")[0].ID)
	awaitOutput(t, n, "job why low", "more important work")

	n.Run("job", "stop", "high")
	awaitIdle(t, c, "low", 1)
}

func TestPreemptionShowsNothingOfAnotherNamespace(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1).Start()
	n := c.Nodes[0]
	const port = "network {\nport \"http\" { static = 18574 }\n}"
	n.Run("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
	n.Run("namespace", "apply", "shop")
	n.RunJob(harness.Job{ID: "payroll", Job: "priority = 20", Group: port}.String())
	victim := allocs(t, n, "payroll")[0].ID
	token := createToken(t, n, "-role", "deploy", "-raw-exec", "-namespace", "shop", "shop")
	asShop := []string{"-address", n.URL(), "-token", token.Secret, "-namespace", "shop"}
	expectDiscreet := func(result harness.Result, want string) {
		t.Helper()
		expectText(t, result.String(), want)
		if strings.Contains(result.String(), victim[:8]) || strings.Contains(result.String(), "payroll") {
			t.Errorf("the victim is named in:\n%s", result)
		}
	}

	web := harness.Job{ID: "web", Group: port}.String()
	expectDiscreet(n.TryJob("plan", web, asShop...), "1 preempt")
	expectDiscreet(n.TryJob("run", web, asShop...), "successful")
	expect(t, "the victim's desired status", allocs(t, n, "payroll")[0].DesiredStatus, "evict")
	expectDiscreet(n.Try(append([]string{"job", "allocs", "-json", "web"}, asShop...)...), "PreemptedAllocations")
	expectDiscreet(n.Try(append([]string{"job", "why", "web"}, asShop...)...), "web")
}

func TestNothingIsPreemptedForWorkThatWouldWait(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 1)
	n, disk := c.Nodes[0], filepath.Join(t.TempDir(), "disk")
	harness.Must(t, os.Mkdir(disk, 0o777))
	n.Client = fmt.Sprintf("host_volume \"disk\" { path = %q }", disk)
	c.Start()
	const port = "network {\nport \"http\" { static = 18575 }\n}\n"
	high := harness.Job{ID: "high", Group: port + "volume \"disk\" {\ntype = \"host\"\nsource = \"disk\"\n}"}
	n.RunJob(high.String())
	n.Run("job", "stop", "high")
	awaitIdle(t, c, "high", 0)
	n.RunJob(harness.Job{ID: "low", Job: "priority = 20", Group: port}.String())
	tasks := awaitIdle(t, c, "low", 1)
	n.Run("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")

	harness.Must(t, os.Rename(disk, disk+".away"))
	high.Task = "template {\ndestination = \"local/db\"\ndata = \"{{ (nomadVar `shop/db`).password }}\"\n}"
	n.RunJob(high.String(), "-detach")
	for _, step := range []struct {
		lack   string
		supply func()
	}{
		{"is gone", func() { harness.Must(t, os.Rename(disk+".away", disk)) }},
		{"waits for a share of variable shop/db", func() { n.Run("var", "share", "-job", "high", "shop/db") }},
		{"waits for variable shop/db", func() { n.Run("var", "put", "shop/db", "password=swordfish") }},
	} {
		awaitOutput(t, n, "job why high", step.lack)
		expectSameTasks(t, c, "low", tasks)
		step.supply()
	}
	awaitIdle(t, c, "high", 1)
	awaitIdle(t, c, "low", 0)
}
