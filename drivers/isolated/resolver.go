package isolated

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"sync"

	"caravan/drivers"
	"caravan/drivers/firewall"
	"caravan/drivers/process"
	"caravan/drivers/supervisor"
	"caravan/internal/servicedns"
	"caravan/internal/thread"
	"caravan/model"
)

// resolvers answers the lookups of tasks: service names from a copy of the catalog, so also while the agent is away, and
// all other names through the host's resolvers.
//
// Tasks on the host's network all ask from the same address, which cannot tell what namespace a job is in. So each
// namespace has a loopback address of its own to ask. A group's network has the same address on its own loopback.
type resolvers struct {
	node    model.NodeID
	log     *slog.Logger
	catalog *servicedns.Catalog

	mu      sync.Mutex
	running map[clients]func() // what stops each
	tasks   map[drivers.TaskID]clients
}

// clients is the tasks that share a resolver.
type clients struct {
	netNS     string // empty for the host's network
	namespace string
}

func newResolvers(node model.NodeID, log *slog.Logger) *resolvers {
	return &resolvers{
		node: node, log: log, catalog: servicedns.NewCatalog(),
		running: map[clients]func(){}, tasks: map[drivers.TaskID]clients{},
	}
}

// configure returns a task's resolv.conf: the host's, with the driver's resolver, and then with what the dns block sets.
func (r *resolvers) configure(spec *drivers.TaskSpec, rec *supervisor.Record, progress func(string)) string {
	config := hostDNS()
	var asked model.DNS
	if spec.DNS != nil {
		asked = *spec.DNS
	}
	if len(asked.Searches) > 0 {
		config.Searches = asked.Searches
	}
	if len(asked.Options) > 0 {
		config.Options = asked.Options
	}
	switch {
	case len(asked.Servers) > 0:
		config.Servers = asked.Servers
	case spec.Sandbox != nil && !spec.Sandbox.Address.IsValid():
		// The group has asked for no network, and lookups would be a way out.
	default:
		if err := r.acquire(spec.ID, clients{rec.NetNS, spec.Job.Namespace}); err != nil {
			progress("Service names will not resolve in this task: " + err.Error())
			break
		}
		// It is the only one. musl asks all at once and takes the first answer, which may be "no such name".
		config.Servers = []string{r.address(spec.Job.Namespace).String()}
		rec.Isolation.Resolver = &spec.Job.Namespace
	}
	return drivers.ResolvConf(config)
}

func hostDNS() (config model.DNS) {
	text, _ := os.ReadFile(resolvConfPath) // without one, the C library's defaults hold
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch fields[0] {
		case "nameserver":
			config.Servers = append(config.Servers, fields[1])
		case "search", "domain":
			config.Searches = fields[1:]
		case "options":
			config.Options = append(config.Options, fields[1:]...)
		}
	}
	return config
}

// address is the same in every plugin of a node, since running tasks have it in their resolv.conf. It is in
// 127.128.0.0/9, away from the loopback addresses that other programs choose.
func (r *resolvers) address(namespace string) netip.Addr {
	sum := sha256.Sum256([]byte(string(r.node) + "/" + namespace))
	return netip.AddrFrom4([4]byte{127, 128 | sum[0], sum[1], 1 + sum[2]%254})
}

// resume serves a task that an earlier plugin started.
func (r *resolvers) resume(rec supervisor.Record) {
	if rec.Isolation == nil || rec.Isolation.Resolver == nil {
		return
	}
	r.report(r.acquire(rec.ID, clients{rec.NetNS, *rec.Isolation.Resolver}))
}

func (r *resolvers) report(err error) {
	if err != nil {
		r.log.Error("names may not resolve in exec tasks", "error", err)
	}
}

func (r *resolvers) acquire(task drivers.TaskID, c clients) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running[c] == nil {
		stop, err := r.start(c)
		if err != nil {
			return err
		}
		r.running[c] = stop
	}
	r.tasks[task] = c
	r.stopUnused()
	return nil
}

func (r *resolvers) release(task drivers.TaskID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.tasks, task)
	r.stopUnused()
}

// stopUnused frees the networks of groups, which an open socket would keep. The resolvers on the host's network stay,
// because setting their rules takes longer than all the rest of a start.
func (r *resolvers) stopUnused() {
	used := r.used()
	for c, stop := range r.running {
		if c.netNS != "" && !used[c] {
			stop()
			delete(r.running, c)
		}
	}
}

func (r *resolvers) used() map[clients]bool {
	used := map[clients]bool{}
	for _, c := range r.tasks {
		used[c] = true
	}
	return used
}

// close frees all ports. The rules that a task still needs stay, for the next plugin.
func (r *resolvers) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	used := r.used()
	for c, stop := range r.running {
		stop()
		if c.netNS == "" && !used[c] {
			r.report(firewall.DNSRedirect(r.address(c.namespace)).Remove())
		}
	}
	clear(r.running)
}

func (r *resolvers) start(c clients) (stop func(), err error) {
	address := r.address(c.namespace)
	redirect := firewall.DNSRedirect(address)
	var server *servicedns.Server
	// A socket stays in the network that it was opened in. Those that pass lookups on are opened later, in the host's.
	thread.Run(func() {
		err = process.JoinNetwork(c.netNS)
		if err != nil {
			return
		}
		namespaceOf := func(context.Context, netip.Addr) string { return c.namespace }
		server, err = servicedns.ListenBridge(r.catalog.Named, netip.AddrPortFrom(address, firewall.ResolverPort), namespaceOf)
		if err != nil {
			return
		}
		if failure := redirect.Restore(); failure != nil {
			err = errors.Join(fmt.Errorf("redirecting port 53, which takes nftables: %w", failure), server.Close())
		}
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var parts sync.WaitGroup
	parts.Go(func() { r.report(server.Run(ctx)) })
	if c.netNS == "" { // only the host has a firewall that may be reloaded
		parts.Go(func() { r.report(firewall.Keep(ctx, redirect.Restore, r.report)) })
	}
	return func() {
		cancel()
		parts.Wait()
	}, nil
}
