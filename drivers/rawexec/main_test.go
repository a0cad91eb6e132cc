package rawexec

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"caravan/drivers/drivertest"
	"caravan/drivers/logs"
	"caravan/drivers/plugin"
	"caravan/drivers/supervisor"
	"caravan/drivers/supervisor/supervisortest"
	"caravan/internal/rig"
	"caravan/model"
)

func TestMain(m *testing.M) {
	supervisortest.ServeIfPlugin(Descriptor())
	m.Run()
}

type node struct {
	*supervisortest.Node
	tb testing.TB
}

func newNode(tb testing.TB, settings Settings) *node {
	id := model.NewID[model.NodeID]()
	n := &node{supervisortest.NewNode(tb, id, plugin.Config{Name: model.RawExec, Options: Options{Node: id, Settings: settings}}), tb}
	n.Limits = n.Status().Attributes["driver.raw_exec.limits"] != "none"
	return n
}

func (n *node) needLimits() {
	if !n.Limits {
		rig.Missing(n.tb, "root and writable cgroups")
	}
}

// edit changes a task's record while the agent and the plugin are both down.
func (n *node) edit(task *drivertest.Task, change func(*supervisor.Record)) {
	n.StopAgent()
	supervisortest.KillAndWait(n.tb, n.Plugins()...)
	path := filepath.Join(n.Dir, "state", supervisor.FileName(task.Spec.ID)+".json")
	rec, err := supervisor.ReadRecord(path)
	must(n.tb, err)
	change(&rec)
	must(n.tb, rec.Write(path))
	n.StartAgent()
}

// printedPIDs waits for a task that prints PIDs and then "ready".
func printedPIDs(task *drivertest.Task) (pids []int) {
	task.AwaitOutput("ready")
	for field := range strings.FieldsSeq(task.Output(logs.Stdout)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
