package install

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"caravan/agent/config"
	"caravan/cluster"
	"caravan/cmd/agent/internal/verb"
)

// template is the config with all its settings commented out. The packages ship it as it is.
//
//go:embed agent.hcl
var template string

// settings is the config and key that the node is to run with.
type settings struct {
	config *config.Config
	// The text of each file that is yet to be written, or "".
	newConfig, newKey string
}

// settle decides on the config and the key. What is there already is kept, and what is new is tried out.
func settle(ctx context.Context, c *verb.Call) (*settings, error) {
	s := &settings{config: config.Default()}
	join, configured := c.StringSlice("join"), exists(config.DefaultPath)
	for _, target := range join {
		if err := config.CheckJoin(target); err != nil {
			return nil, c.Misusef("-join: %w", err)
		}
	}
	bind, err := bindFlag(c)
	if err != nil {
		return nil, err
	}
	s.config.Cluster.Join = join
	if configured {
		s.config, err = keptConfig(join, bind)
		if err != nil {
			return nil, err
		}
	}
	ring, err := s.settleKey(ctx, c)
	if err != nil || configured && s.newKey == "" {
		return s, err // an upgrade must not depend on any other node
	}
	route, err := probe(ctx, ring, join)
	if err != nil || configured {
		return s, err
	}
	if !bind.IsValid() {
		bind, err = chooseBind(ctx, c, route)
		if err != nil {
			return nil, err
		}
	}
	s.newConfig = configText(bind, join)
	s.config, err = config.Parse(config.DefaultPath, []byte(s.newConfig))
	return s, err
}

func (s *settings) fresh() bool { return s.newConfig != "" || s.newKey != "" }

func (s *settings) steps() (steps plan) {
	if s.newKey != "" {
		steps = append(folder(filepath.Dir(s.config.Cluster.KeyFile), 0o755), file(s.config.Cluster.KeyFile, []byte(s.newKey), 0o600)...)
	}
	if s.newConfig != "" { // it goes beside the key
		steps = append(steps, file(config.DefaultPath, []byte(s.newConfig), 0o644)...)
	}
	return append(steps, dataFolder(s.config.DataDir)...)
}

// keptConfig reads the config of an earlier install, and refuses flags that say otherwise.
func keptConfig(join []string, bind netip.Addr) (*config.Config, error) {
	const anew = "\n  Edit it, or start afresh after:  sudo agent uninstall -purge"
	cfg, err := config.Load(config.DefaultPath)
	if err != nil {
		return nil, fmt.Errorf("%w\n  Mend %s, or remove it to have a new one written", err, config.DefaultPath)
	}
	if bind.IsValid() && bind != cfg.BindAddr.Value() {
		return nil, fmt.Errorf("%s is kept, and its bind_addr is %s, not %s%s", config.DefaultPath, cfg.BindAddr, bind, anew)
	}
	for _, target := range join {
		if !slices.Contains(cfg.Cluster.Join, target) {
			return nil, fmt.Errorf("%s is kept, and its cluster.join does not list %s%s", config.DefaultPath, target, anew)
		}
	}
	return cfg, nil
}

// configText fills the template in. The addresses have been checked, so they need no escaping.
func configText(bind netip.Addr, join []string) string {
	text := strings.Replace(template, `# bind_addr = "0.0.0.0"`, "bind_addr = "+strconv.Quote(bind.String()), 1)
	if len(join) == 0 {
		return text
	}
	return strings.Replace(text, "# join = []", `join = ["`+strings.Join(join, `", "`)+`"]`, 1)
}

// probe tries the key at each join address, and returns this machine's address on the way to the first.
func probe(ctx context.Context, ring *cluster.Keyring, join []string) (route netip.Addr, err error) {
	for _, target := range slices.Backward(join) {
		route, err = cluster.Probe(ctx, ring, target)
		_, unnamed := errors.AsType[*net.DNSError](err)
		switch {
		case errors.Is(err, cluster.ErrForeignKey):
			return route, fmt.Errorf("the node at %s has another cluster key\n"+
				"  Give the key that this shows there:  sudo cat %s", target, config.DefaultKeyFile)
		case unnamed:
			return route, fmt.Errorf("cannot join %s: %w\n  Check its spelling, or give its IP address", target, err)
		case err != nil:
			return route, fmt.Errorf("cannot join %s: %w\n  Check the address against `agent status` on that node, "+
				"and that its firewall admits TCP 4647 and TCP and UDP 4648", target, err)
		}
	}
	return route, nil
}
