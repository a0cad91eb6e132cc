// Package agenttest runs real agents inside a test's process, on loopback, with real raw_exec plugins.
package agenttest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"caravan/agent"
	"caravan/agent/config"
	"caravan/cluster"
	"caravan/drivers/docker"
	"caravan/drivers/plugin"
)

// Main is the TestMain of a package that starts agents: their plugins are the test's own binary.
func Main(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == plugin.Verb {
		if err := agent.ServePlugin(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// Start runs a cluster of nodes named n1, n2 and so on until the test ends, and returns when all know each other.
// Each node's configuration is passed to the edits first.
func Start(tb testing.TB, size int, edits ...func(*config.Config)) []*agent.Agent {
	tb.Helper()
	dir := tb.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "cluster.key"), []byte(cluster.NewKey()), 0o600); err != nil {
		tb.Fatal(err)
	}
	var agents []*agent.Agent
	var join []string
	for number := 1; number <= size; number++ {
		cfg := config.Loopback(dir, number, size, join)
		cfg.Client.CPUTotal, cfg.Client.MemoryTotalMB = 100_000, 100_000
		cfg.Drivers["docker"] = &docker.NodeConfig{Endpoint: "unix://" + filepath.Join(dir, "no-docker.sock")}
		for _, edit := range edits {
			edit(cfg)
		}
		agents = append(agents, run(tb, cfg))
		join = []string{agents[0].GossipAddr().String()}
	}
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	defer cancel()
	for _, a := range agents {
		if err := a.AwaitNodes(ctx, size); err != nil {
			tb.Fatalf("%s does not see %d nodes: %v", a.Config().Name, size, err)
		}
	}
	return agents
}

func run(tb testing.TB, cfg *config.Config) *agent.Agent {
	tb.Helper()
	a, err := agent.Open(cfg, slog.New(slog.NewTextHandler(tb.Output(), nil)).With("node", cfg.Name))
	if err != nil {
		tb.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- a.Run(ctx) }()
	tb.Cleanup(func() {
		stop()
		if err := <-stopped; err != nil {
			tb.Errorf("%s: %v", cfg.Name, err)
		}
		if err := a.Discard(context.Background()); err != nil {
			tb.Errorf("%s: %v", cfg.Name, err)
		}
	})
	return a
}
