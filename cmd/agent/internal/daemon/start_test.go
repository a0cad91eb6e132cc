package daemon

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"caravan/cluster"
	"caravan/cmd/agent/internal/verb"
	"caravan/systemd"
)

const loopbackConfig = `
data_dir  = "data"
bind_addr = "127.0.0.1"
cluster { key_file = "key" }
ports {
  http = 0
  rpc  = 0
  serf = 0
  dns  = 0
}
`

// unopened returns a process that logs to log, and a way to write its config and key file.
func unopened(t *testing.T, log *strings.Builder) (p *process, configure func(more, key string)) {
	dir := t.TempDir()
	p = &process{configPath: filepath.Join(dir, "agent.hcl"), level: new(slog.LevelVar)}
	p.service.Log = newLogger(log, p.level)
	return p, func(more, key string) {
		t.Helper()
		err := errors.Join(os.WriteFile(p.configPath, []byte(loopbackConfig+more), 0o600), os.WriteFile(filepath.Join(dir, "key"), []byte(key), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestReloadAppliesWhatItCanAndNamesTheRest(t *testing.T) {
	var log strings.Builder
	p, configure := unopened(t, &log)
	key := cluster.NewKey()
	configure(`name = "before"`, key)
	if err := p.open(); err != nil {
		t.Fatal(err)
	}
	defer p.Close()

	const changed = "name = \"after\"\nlog_level = \"debug\"\ndatacenter = \"east\""
	for _, bad := range [][2]string{{changed + "\n}", key}, {changed, "not a key"}} {
		configure(bad[0], bad[1])
		if err := p.reload(); err == nil || p.Config().Datacenter != "dc1" || p.level.Level() != slog.LevelInfo {
			t.Fatalf("after %q: error %v, datacenter %s, %s", bad, err, p.Config().Datacenter, p.level)
		}
	}
	configure(changed, key)
	if err := p.reload(); err != nil || p.Config().Datacenter != "east" || p.Config().Name != "before" || p.level.Level() != slog.LevelDebug {
		t.Fatalf("error %v, config %+v, %s", err, p.Config(), p.level)
	}
	if !strings.Contains(log.String(), `need a restart of the agent" keys=name`+"\n") {
		t.Errorf("the log does not name the key that waits:\n%s", &log)
	}
}

func TestOnlyLastingFaultsStopTheRestarts(t *testing.T) {
	key := cluster.NewKey()
	for _, c := range []struct {
		config, key string
		lasting     bool
	}{
		{"unknown = 1", key, true},
		{"", "not a key", true},
		{`client {
			host_volume "late" { path = "/not/mounted/yet" }
		}`, key, false},
	} {
		p, configure := unopened(t, new(strings.Builder))
		configure(c.config, c.key)
		err := p.open()
		if exit, _ := errors.AsType[verb.ExitError](err); err == nil || (exit.Code == systemd.ExitMisconfigured) != c.lasting {
			t.Errorf("%+v: exit code %d for %v", c, exit.Code, err)
		}
	}
}
