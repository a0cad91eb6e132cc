package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// Result is what a command did.
type Result struct {
	Args           []string
	Stdout, Stderr string
	Code           int
}

// String returns a transcript.
func (r Result) String() string {
	return fmt.Sprintf("$ agent %s\n%s%s[exit %d]", strings.Join(r.Args, " "), r.Stdout, r.Stderr, r.Code)
}

// Err returns the transcript as an error, unless the command succeeded.
func (r Result) Err() error {
	if r.Code != 0 {
		return fmt.Errorf("%s", r)
	}
	return nil
}

// Command returns a command of the binary that is aimed at no agent. What it starts ends with the cluster.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(c.binary, args...)
	cmd.Dir = c.Dir
	cmd.Env = append(environment(), markVariable+"="+c.Dir+"/", "NOMAD_ADDR=unix://"+filepath.Join(c.Dir, "no-agent.sock"))
	return cmd
}

// Command returns a command of the binary that is aimed at this node's socket.
func (n *Node) Command(args ...string) *exec.Cmd {
	cmd := n.cluster.Command(args...)
	cmd.Env = append(cmd.Env, "NOMAD_ADDR=unix://"+filepath.Join(n.DataDir, "agent.sock"))
	return cmd
}

// Exec runs a command on the node's machine. One that cannot start, or has to be killed, has the code -1.
func (n *Node) Exec(cmd *exec.Cmd) Result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := n.start(cmd); err != nil {
		return Result{Args: cmd.Args[1:], Stderr: err.Error(), Code: -1}
	}
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // ProcessState has the outcome
	return Result{cmd.Args[1:], stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Try runs the command line against the node.
func (n *Node) Try(args ...string) Result { return n.Exec(n.Command(args...)) }

// Run is Try for a command that must succeed. It returns the standard output.
func (n *Node) Run(args ...string) string {
	n.cluster.tb.Helper()
	result := n.Try(args...)
	Must(n.cluster.tb, result.Err())
	return result.Stdout
}

// TryJob gives the text of a job file to a verb of `agent job`, such as run or plan. The file may use var.out.
func (n *Node) TryJob(verb, source string, flags ...string) Result {
	cmd := n.Command(append(append([]string{"job", verb}, flags...), "-")...)
	cmd.Stdin = strings.NewReader(fmt.Sprintf("%s\nvariable \"out\" { default = %q }\n", source, n.cluster.Out))
	return n.Exec(cmd)
}

// RunJob runs a job file, which must succeed, and returns what `agent job run` printed.
func (n *Node) RunJob(source string, flags ...string) string {
	n.cluster.tb.Helper()
	result := n.TryJob("run", source, flags...)
	Must(n.cluster.tb, result.Err())
	return result.Stdout
}

// JSON runs a read of the command line with -json, and decodes what it prints.
func JSON[T any](n *Node, args ...string) (value T, err error) {
	result := n.Try(append(args[:len(args):len(args)], "-json")...)
	if err := result.Err(); err != nil {
		return value, err
	}
	err = json.Unmarshal([]byte(result.Stdout), &value)
	return value, err
}

// API returns Nomad's client on the node's socket. Tests that wait ask through it, which costs no process.
func (n *Node) API() *nomad.Client {
	client, err := nomad.NewClient(&nomad.Config{Address: "http://localhost", HttpClient: n.httpClient()})
	if err != nil {
		panic(err) // the address is a constant
	}
	return client
}
