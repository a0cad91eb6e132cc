package nomad_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
	"caravan/internal/lab"
	"caravan/internal/rig"
)

// product is the one agent of Nomad or of Caravan. Each is alone on a network that has no route out, so both can be
// the node n1 in dc1, at 192.0.2.1. Neither asks for a token.
type product struct {
	name   string // "nomad" or "caravan"
	binary string
	// dir has the config, the log and the data folder, and is the working folder of commands.
	dir string

	lan  *lab.LAN
	host *lab.Host
	// address is the value of NOMAD_ADDR.
	address string
	http    *http.Client
	api     *api.Client
}

// clientConfig keeps what fits on the node from depending on the machine that runs the tests.
const clientConfig = `
  cpu_total_compute = 100000
  memory_total_mb   = 100000
  network_interface = "eth0"
  node_class        = "large"
  meta { rack = "r1" }
`

func (p *product) startNomad() error {
	if err := p.boot(); err != nil {
		return err
	}
	if err := p.host.Shell(rig.HideCgroups); err != nil {
		return err
	}
	address := net.JoinHostPort(p.host.Addr.String(), "4646")
	p.address = "http://" + address
	return p.start("agent", rig.NomadConfig(clientConfig), "tcp", address)
}

func (p *product) startCaravan() error {
	if err := p.boot(); err != nil {
		return err
	}
	keyFile, socket := filepath.Join(p.dir, "cluster.key"), filepath.Join(p.dataDir(), "agent.sock")
	p.address = "unix://" + socket
	key := p.run("keygen")
	if err := errors.Join(key.Err(), os.WriteFile(keyFile, []byte(key.Stdout), 0o600)); err != nil {
		return err
	}
	return p.start("start", fmt.Sprintf(`
cluster { key_file = %q }
client {%s}
plugin "docker" {
  config { endpoint = "unix://%s/no-docker.sock" }
}
`, keyFile, clientConfig, p.dir), "unix", socket)
}

func (p *product) dataDir() string { return filepath.Join(p.dir, "data") }
func (p *product) logFile() string { return filepath.Join(p.dir, "agent.log") }

func (p *product) boot() (err error) {
	if p.dir, err = os.MkdirTemp("", "e2e-"+p.name); err != nil {
		return err
	}
	if p.lan, err = lab.NewLAN(); err != nil {
		return err
	}
	p.host = p.lan.Add()
	return errors.Join(os.Chmod(p.dir, 0o755), p.host.Boot())
}

// start runs the agent, whose API is at an address on its host, and waits until it can run tasks.
func (p *product) start(verb, config, network, address string) error {
	p.http = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		err = p.host.Do(func() error {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}}}
	var clientErr error
	p.api, clientErr = api.NewClient(&api.Config{Address: "http://localhost", HttpClient: p.http})
	config = fmt.Sprintf("name = \"n1\"\ndatacenter = \"dc1\"\ndata_dir = %q\nbind_addr = %q\n%s", p.dataDir(), p.host.Addr, config)
	log, logErr := os.Create(p.logFile())
	if err := errors.Join(clientErr, logErr, os.WriteFile(filepath.Join(p.dir, "agent.hcl"), []byte(config), 0o600)); err != nil {
		return err
	}
	defer log.Close()
	agent := p.command(verb, "-config", "agent.hcl")
	agent.Stdout, agent.Stderr = log, log
	if err := p.host.Start(agent); err != nil {
		return err
	}
	go func() { _ = agent.Wait() }() // it ends with its host
	return harness.Poll(harness.Patience, p.ready)
}

func (p *product) ready() error {
	nodes, _, err := p.api.Nodes().List(nil)
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", p.name, err)
	}
	if len(nodes) == 0 || nodes[0].Status != api.NodeStatusReady || nodes[0].Drivers["raw_exec"] == nil || !nodes[0].Drivers["raw_exec"].Healthy {
		return fmt.Errorf("%s has no node that is ready", p.name)
	}
	return nil
}

// remove ends the agent and its tasks, and deletes their files.
func (p *product) remove(showLog bool) (err error) {
	if p.lan != nil {
		err = p.lan.Close()
	}
	if p.dir == "" {
		return err
	}
	if log, _ := os.ReadFile(p.logFile()); showLog {
		lines := strings.Split(string(log), "\n")
		fmt.Printf("the end of %s's log:\n%s\n", p.name, strings.Join(lines[max(0, len(lines)-10):], "\n"))
	}
	if text, missing := os.ReadFile(filepath.Join(p.dataDir(), "node-id")); missing == nil {
		id, _, _ := strings.Cut(string(text), "\n")
		err = errors.Join(err, harness.Poll(harness.Patience, func() error { return lab.RemoveCgroups("caravan-" + id) }))
	}
	return errors.Join(err, os.RemoveAll(p.dir))
}

// command returns a command of the product's own binary that is aimed at its agent. Nothing of the test's
// environment goes with it, where a proxy or a token could be named.
func (p *product) command(args ...string) *exec.Cmd {
	cmd := exec.Command(p.binary, args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8", "NOMAD_ADDR=" + p.address}
	return cmd
}

// exec runs a command on the product's host. One that cannot start, or has to be killed, has the code -1.
func (p *product) exec(cmd *exec.Cmd) harness.Result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := p.host.Start(cmd); err != nil {
		return harness.Result{Args: cmd.Args[1:], Stderr: err.Error(), Code: -1}
	}
	defer time.AfterFunc(harness.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // ProcessState has the outcome
	return harness.Result{Args: cmd.Args[1:], Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// run runs the product's own command line against its agent.
func (p *product) run(args ...string) harness.Result { return p.exec(p.command(args...)) }

// request sends one request to the agent's API, and returns the answer whatever its status.
func (p *product) request(t *testing.T, method, path, body string) (status int, answer string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
	harness.Must(t, err)
	response, err := p.http.Do(request)
	harness.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	return response.StatusCode, string(text)
}
