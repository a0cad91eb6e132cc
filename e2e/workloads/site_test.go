// Package workloads_test runs what job files ask for on the real binary: containers, templates, artifacts, networks,
// services and the examples.
package workloads_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

const busybox = "busybox:1.37"

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// site is a cluster, and the first of its nodes, through which tests ask.
type site struct {
	*harness.Node

	tb      testing.TB
	cluster *harness.Cluster
	engine  *rig.Docker // nil if the nodes are on this machine's loopback
	web     *http.Client
}

// plainSite lays out a cluster without Docker, which needs no root.
func plainSite(tb testing.TB, size int) *site {
	tb.Helper()
	c := harness.Loopback(tb, size)
	tb.Cleanup(func() {
		if tb.Failed() {
			showOutput(tb, c)
		}
	})
	return &site{Node: c.Nodes[0], tb: tb, cluster: c, web: webClient(new(http.Transport))}
}

// dockerSite lays out a cluster inside the namespaces of a private engine, which have no route out. Each node has an
// address that containers can reach, and the given settings for its Docker driver.
func dockerSite(tb testing.TB, size int, settings string) *site {
	tb.Helper()
	engine := rig.StartDocker(tb)
	engine.ImportBusybox(tb, busybox)
	s := plainSite(tb, size)
	s.engine, s.web = engine, webClient(&http.Transport{DialContext: engine.DialContext})
	for i, n := range s.cluster.Nodes {
		n.HTTP, n.Addr, n.Wrap = n.Addr.String(), netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}), engine.Command
		n.Join = []string{s.GossipAddr()}[:min(i, 1)]
		n.Config = fmt.Sprintf("plugin \"docker\" {\nconfig {\nendpoint = %q\n%s\n}\n}", engine.Endpoint, settings)
		s.output(engine.Command("busybox", "ip", "addr", "add", n.Addr.String()+"/32", "dev", "lo"))
	}
	return s
}

// showOutput logs the end of what each task has printed.
func showOutput(tb testing.TB, c *harness.Cluster) {
	files, _ := filepath.Glob(filepath.Join(c.Dir, "*", "*", "*", "alloc", "logs", "*.std*"))
	for _, file := range files {
		if text, _ := os.ReadFile(file); len(text) > 0 {
			tb.Logf("the end of %s:\n%s", filepath.Base(file), text[max(0, len(text)-1000):])
		}
	}
}

func webClient(transport *http.Transport) *http.Client {
	transport.DisableKeepAlives = true
	return &http.Client{Transport: transport, Timeout: 20 * time.Second}
}

// start starts the agents, and waits until they have found the engine, if there is one.
func (s *site) start() *site {
	s.tb.Helper()
	s.cluster.Start()
	if s.engine != nil {
		s.awaitDocker(true)
	}
	return s
}

func (s *site) awaitDocker(healthy bool) {
	s.tb.Helper()
	s.until("Docker's health to be "+strconv.FormatBool(healthy), func() error {
		nodes, _, err := s.API().Nodes().List(nil)
		for _, node := range nodes {
			if driver := node.Drivers["docker"]; (driver != nil && driver.Healthy) != healthy {
				return fmt.Errorf("%s says %+v", node.Name, driver)
			}
		}
		return err
	})
}

func (s *site) must(err error) {
	s.tb.Helper()
	harness.Must(s.tb, err)
}

func (s *site) until(what string, holds func() error) {
	s.tb.Helper()
	harness.Until(s.tb, what, holds)
}

func (s *site) output(cmd *exec.Cmd) string {
	s.tb.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		s.tb.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return string(text)
}

// awaitSaying waits until a command of the CLI prints all the parts.
func (s *site) awaitSaying(args []string, parts ...string) {
	s.tb.Helper()
	s.until(fmt.Sprint(args), func() error {
		result := s.Try(args...)
		return harness.Contains(result.Stdout+result.Stderr, parts...)
	})
}

func (s *site) awaitLog(alloc, task string, parts ...string) {
	s.tb.Helper()
	s.awaitSaying([]string{"alloc", "logs", alloc, task}, parts...)
}

// launch submits a job of one alloc, and returns that alloc's ID once it has a status.
func (s *site) launch(j job, status string) string {
	s.tb.Helper()
	s.RunJob(j.String(), "-detach")
	return s.AwaitAllocs(j.name, status, 1)[0].ID
}

// address returns where the one instance of a service is.
func (s *site) address(service string) (address string) {
	s.tb.Helper()
	s.until("one instance of "+service, func() error {
		found, _, err := s.API().Services().Get(service, nil)
		if err != nil || len(found) != 1 {
			return fmt.Errorf("there are %d (%w)", len(found), err)
		}
		address = net.JoinHostPort(found[0].Address, strconv.Itoa(found[0].Port))
		return nil
	})
	return address
}

// fetch returns the page at a URL that lacks its scheme.
func (s *site) fetch(url string) (string, error) {
	response, err := s.web.Get("http://" + url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func (s *site) awaitPage(url string, parts ...string) {
	s.tb.Helper()
	s.until(url, func() error {
		page, err := s.fetch(url)
		if err != nil {
			return err
		}
		return harness.Contains(page, parts...)
	})
}

// awaitContainers waits until the engine has this many containers, running or not.
func (s *site) awaitContainers(count int) {
	s.tb.Helper()
	s.until("the count of containers", func() error {
		all, err := s.engine.Client.ContainerList(s.tb.Context(), container.ListOptions{All: true})
		s.must(err)
		return harness.Equal(len(all), count)
	})
}
