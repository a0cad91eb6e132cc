package harness

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Idle is a script whose one process runs until it is stopped.
const Idle = "exec sleep 7200"

// TaskMemoryMB is the memory that each task reserves.
const TaskMemoryMB = 32

// Job is a job file with one group, g, whose task t is a shell script. The script has [Cluster.Out] as $OUT, and
// its node's name as $NODE.
type Job struct {
	ID     string
	Type   string // service by default
	Count  int    // left out if zero
	Script string // Idle by default
	// On pins the job to a node.
	On *Node
	// Job, Group, Task and Update are more HCL for those blocks.
	Job, Group, Task, Update string
}

// String returns the text of the file.
func (j Job) String() string {
	kind, group := cmp.Or(j.Type, "service"), j.Group
	if j.Count > 0 {
		group += "\ncount = " + strconv.Itoa(j.Count)
	}
	if j.On != nil {
		group += "\n" + forNode("constraint", j.On, "")
	}
	if kind == "service" || kind == "system" {
		group += "\nupdate {\nmin_healthy_time = \"100ms\"\n" + j.Update + "\n}"
	}
	if kind == "service" {
		group += "\nmigrate { min_healthy_time = \"100ms\" }"
	}
	if !strings.Contains(group, "ephemeral_disk") {
		group += "\nephemeral_disk { size = 10 }"
	}
	return fmt.Sprintf("job %q {\ntype = %q\n%s\ngroup \"g\" {\n%s\n%s\n}\n}\n",
		j.ID, kind, j.Job, group, Task("t", cmp.Or(j.Script, Idle), j.Task))
}

// Affinity returns a block that draws allocs to a node or, with a negative weight, keeps them from it.
func Affinity(n *Node, weight int) string {
	return forNode("affinity", n, "weight = "+strconv.Itoa(weight))
}

func forNode(block string, n *Node, more string) string {
	return fmt.Sprintf("%s {\nattribute = \"${node.unique.name}\"\nvalue = %q\n%s\n}", block, n.Name, more)
}

// Task returns a task block that runs a shell script, with more HCL inside.
func Task(name, script, more string) string {
	return fmt.Sprintf(`task %q {
  driver = "raw_exec"
  config {
    command = "/bin/sh"
    args    = ["-c", %q]
  }
  env {
    OUT  = var.out
    NODE = "${node.unique.name}"
  }
  resources {
    cpu    = 10
    memory = %d
  }
  logs {
    max_files     = 2
    max_file_size = 1
  }
  %s
}`, name, script, TaskMemoryMB, more)
}
