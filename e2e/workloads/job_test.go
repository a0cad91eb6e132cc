package workloads_test

import (
	"cmp"
	"fmt"
	"strings"
)

// idle is the end of a script that waits for signals, and ends at once when it is asked to.
const idle = "trap 'exit 0' TERM INT; while :; do sleep 600 & wait; done"

// job is the text of a job of one group, g, whose failures are final.
type job struct {
	name  string
	batch bool
	group string // more HCL for the group
	disk  string // more HCL for its ephemeral_disk
	tasks []task
}

func (j job) String() string {
	kind, tasks := "service", ""
	if j.batch {
		kind = "batch"
	}
	for _, t := range j.tasks {
		tasks += t.String()
	}
	return fmt.Sprintf(`job %q {
  type = %q
  group "g" {
    restart {
      attempts = 0
      mode     = "fail"
    }
    reschedule {
      attempts  = 0
      unlimited = false
    }
    %s
    %s
    %s
  }
}`, j.name, kind, block("ephemeral_disk", "size = 10", j.disk), j.group, tasks)
}

// task is the text of a task that runs a shell script: in a container if it has an image. $OUT is the cluster's Out.
type task struct {
	name   string // "main" if empty
	image  string
	driver string // raw_exec if empty, and there is no image
	script string
	config string // more HCL for the driver
	more   string // more HCL for the task
}

func (t task) String() string {
	driver, config := cmp.Or(t.driver, "raw_exec"), t.config
	if t.image != "" {
		driver, config = "docker", fmt.Sprintf("image = %q\n%s", t.image, t.config)
	}
	return fmt.Sprintf(`task %q {
      driver = %q
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
        %s
      }
      env { OUT = var.out }
      logs {
        max_files     = 1
        max_file_size = 5
      }
      resources { memory = 32 }
      %s
    }
`, cmp.Or(t.name, "main"), driver, t.script, config, t.more)
}

// block returns a block of HCL with a setting or an inner block on each line.
func block(header string, lines ...string) string {
	return header + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

// template returns a template block without a splay.
func template(destination, data string, lines ...string) string {
	return block("template", append(lines, fmt.Sprintf("destination = %q\ndata = %q\nsplay = \"0s\"", destination, data))...)
}

// service returns a block for a service on the port http.
func service(name string, lines ...string) string {
	return block("service", append(lines, fmt.Sprintf("name = %q", name), `port = "http"`)...)
}

func check(kind string, lines ...string) string {
	return block("check", append(lines, fmt.Sprintf("type = %q", kind), `interval = "1s"`, `timeout = "10s"`)...)
}

func hook(name string, sidecar bool) string {
	return block("lifecycle", fmt.Sprintf("hook = %q\nsidecar = %v", name, sidecar))
}

func pinnedTo(node string) string {
	return block("constraint", `attribute = "${node.unique.name}"`, fmt.Sprintf("value = %q", node))
}
