package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

func release(name string) string { return "export RELEASE=" + name + "; " + harness.Idle }

// awaitReleases waits until the processes of the job web run exactly these releases, given in order.
func awaitReleases(t *testing.T, c *harness.Cluster, want string) {
	t.Helper()
	harness.Until(t, "the releases", func() error {
		var releases []string
		for _, task := range c.Tasks("web") {
			releases = append(releases, task.Getenv("RELEASE"))
		}
		slices.Sort(releases)
		return harness.Equal(strings.Join(releases, " "), want)
	})
}

func TestACanaryWaitsUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	job := harness.Job{ID: "web", Count: 3, Script: release("a"), Update: "canary = 1"}
	c.Nodes[0].RunJob(job.String())
	old := c.Nodes[0].AwaitAllocs("web", "running", 3)

	job.Script = release("b")
	c.Nodes[1].RunJob(job.String(), "-detach")
	var deployment *nomad.Deployment
	harness.Until(t, "a healthy canary", func() (err error) {
		if deployment, err = harness.JSON[*nomad.Deployment](c.Nodes[2], "job", "deployments", "-latest", "web"); err != nil {
			return err
		}
		return harness.Equal(fmt.Sprint(deployment.JobVersion, deployment.TaskGroups["g"].HealthyAllocs), "1 1")
	})
	awaitReleases(t, c, "a a a b")

	// Until the promotion, what replaces an old alloc is old too.
	c.Nodes[0].Run("alloc", "stop", old[0].ID)
	c.Nodes[0].AwaitAllocs("web", "complete", 1)
	awaitReleases(t, c, "a a a b")

	expectText(t, c.Nodes[2].Run("deployment", "promote", deployment.ID), "successful")
	awaitReleases(t, c, "b b b")
}

func TestAFailedRolloutRevertsByItself(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 3).Start()
	job := harness.Job{ID: "web", Count: 3, Script: release("good"), Update: "auto_revert = true", Group: noRestarts}
	c.Nodes[0].RunJob(job.String())

	job.Script = "exit 7"
	job.Update += "\nprogress_deadline = \"0s\""
	job.Group += harness.Task("prepare", "exit 7", `lifecycle { hook = "prestart" }`)
	if result := c.Nodes[1].TryJob("run", job.String()); result.Code != 1 {
		t.Fatalf("want exit 1, got:\n%s", result)
	}
	awaitOutput(t, c.Nodes[2], "job deployments -latest -t v{{.JobVersion}}:{{.Status}} web", "v2:successful")
	awaitReleases(t, c, "good good good")
	expectText(t, c.Nodes[2].Run("job", "why", "web"), "prepare")
}

func TestWorkThatDoesNotFitSaysWhyAndStartsWhenThereIsRoom(t *testing.T) {
	t.Parallel()
	c := harness.Loopback(t, 2)
	small, closed := c.Nodes[0], c.Nodes[1]
	small.Client = "memory_total_mb = 48"
	c.Start()
	closed.Run("node", "eligibility", "-disable", "-self")
	small.RunJob(harness.Job{ID: "first"}.String())

	if result := closed.TryJob("run", harness.Job{ID: "second"}.String()); result.Code != 2 {
		t.Fatalf("want exit 2, got:\n%s", result)
	}
	expectText(t, small.Run("job", "why", "second"), small.Name, "memory", closed.Name, "eligible")

	closed.Run("job", "stop", "first")
	expect(t, "where it starts", awaitIdle(t, c, "second", 1)[0].Getenv("NODE"), small.Name)
}
