package daemon

import (
	"context"
	"os"
	"strings"

	"caravan/agent/config"
)

// reloadOn reads the config and the key file again for each signal, until ctx ends.
func (p *process) reloadOn(ctx context.Context, signals <-chan os.Signal) error {
	// The end of a reload tells systemd that the node is ready, which must be true.
	select {
	case <-p.Ready():
	case <-ctx.Done():
	}
	for {
		select {
		case <-signals:
			p.service.Reloading()
			if err := p.reload(); err != nil {
				p.log.Error("the config was not reloaded, and the old one stays in force", "error", err)
			}
			p.service.Ready()
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *process) reload() error {
	cfg, err := config.Load(p.configPath)
	if err != nil {
		return err
	}
	waiting, err := p.Reload(cfg)
	if err != nil {
		return err
	}
	p.level.Set(cfg.Level())
	if len(waiting) > 0 {
		p.log.Warn("reloaded the config, but some changes need a restart of the agent", "keys", strings.Join(waiting, ", "))
	} else {
		p.log.Info("reloaded the config")
	}
	return nil
}
