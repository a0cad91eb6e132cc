package docker

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"pgregory.net/rapid"

	"caravan/drivers"
	"caravan/drivers/drivertest"
)

func TestCheckConfig(t *testing.T) {
	for config, want := range map[string]string{
		`{"image": "${meta.image}", "dns_servers": ["${attr.ip}"], "shm_size": "${meta.n}"}`:      "",
		`{"image": "https://r.test/a:1", "labels": [{"a": 1}], "port_map": [{"a": 1}, {"b": 2}]}`: "",

		`{}`:                                   "image is required",
		`{"image": "UPPER"}`:                   "lowercase",
		`{"image": "a", "port": ["x"]}`:        `did you mean "ports"?`,
		`{"image": "a", "isolation": "x"}`:     "Windows",
		`{"image": "a", "cap_add": ["fly"]}`:   "not a Linux capability",
		`{"image": "a", "volumes": ["/data"]}`: "SOURCE:TARGET",
		`{"image": "a", "oom_score_adj": -5}`:  "from 0 to 1000",

		`{"image": "a", "image_pull_timeout": "soon"}`:             "duration",
		`{"image": "a", "ulimit": {"nofile": "9:1"}}`:              "soft limit",
		`{"image": "a", "labels": {"caravan.node": "x"}}`:          "reserved",
		`{"image": "a", "mount": {"type": "nfs", "target": "/x"}}`: "must be one of",
		`{"image": "a", "container_exists_attempts": 3}`:           "has no effect",
	} {
		warnings, err := CheckConfig(json.RawMessage(config))
		if want == "" && (err != nil || warnings != nil) {
			t.Errorf("%s: %v %v", config, warnings, err)
		}
		contains(t, fmt.Sprint(config, warnings, err)[len(config):], want)
	}
}

func TestNodeConfig(t *testing.T) {
	file, _ := hclsyntax.ParseConfig([]byte(`
		allow_caps = ["flying"]
		extra_labels = ["job_*", "colour"]
		volumes { enabled = true }
		gc {
			image = false
			image_delay = "later"
		}`), "agent.hcl", hcl.InitialPos)
	var config NodeConfig
	if diagnostics := gohcl.DecodeBody(file.Body, nil, &config); diagnostics.HasErrors() {
		t.Fatal(diagnostics)
	}
	contains(t, fmt.Sprint(config.Validate()), "flying", "colour", "gc.image_delay")
	must(t, NodeConfig{}.Validate())
}

func TestReachingTheHostNeedsConsent(t *testing.T) {
	alloc, outside := t.TempDir(), t.TempDir()
	must(t, os.MkdirAll(filepath.Join(alloc, "main/local"), 0o755))
	must(t, os.Symlink(outside, filepath.Join(alloc, "main/local/link")))
	must(t, os.Symlink(filepath.Join(outside, "missing"), filepath.Join(alloc, "main/local/dangling")))
	plan := func(node NodeConfig, extra block) error {
		config, err := parseConfig(scriptConfig("", extra))
		must(t, err)
		settings, err := node.settings()
		must(t, err)
		_, err = (&Driver{settings: settings}).plan(drivers.TaskSpec{ID: drivers.TaskID{Alloc: "a1", Name: "main"}, AllocDir: alloc}, config, nil)
		return err
	}
	privileged, volumes := NodeConfig{AllowPrivileged: true}, NodeConfig{Volumes: &NodeVolumes{Enabled: true}}
	for _, test := range []struct {
		config  block
		consent NodeConfig
	}{
		{block{"privileged": true}, privileged},
		{block{"pid_mode": "host"}, privileged},
		{block{"pid_mode": "container:other"}, privileged},
		{block{"ipc_mode": "host"}, privileged},
		{block{"uts_mode": "host"}, privileged},
		{block{"userns_mode": "host"}, privileged},
		{block{"cgroupns": "host"}, privileged},
		{block{"security_opt": []string{"seccomp=unconfined"}}, privileged},
		{block{"devices": block{"host_path": "/dev/null"}}, privileged},
		{block{"cap_add": []string{"sys_admin"}}, NodeConfig{AllowCaps: []string{"CAP_SYS_ADMIN"}}},
		{block{"cap_add": []string{"all"}}, NodeConfig{AllowCaps: []string{"all"}}},
		{block{"runtime": "runsc"}, NodeConfig{AllowRuntimes: []string{"runsc"}}},
		{block{"volumes": []string{outside + ":/x"}}, volumes},
		{block{"volumes": []string{"../..:/x"}}, volumes},
		{block{"volumes": []string{"local/link:/x"}}, volumes},
		{block{"volumes": []string{"local/link/new:/x"}}, volumes},
		{block{"volumes": []string{"local/dangling:/x"}}, volumes},
		{block{"volumes": []string{"data:/x"}, "volume_driver": "local"}, volumes},
		{block{"mount": block{"type": "bind", "source": "local/link", "target": "/x"}}, volumes},
		{block{"mounts": block{"target": "/x", "volume_options": block{"driver_config": block{"options": block{"o": "bind"}}}}}, volumes},
	} {
		contains(t, fmt.Sprint(test.config, plan(NodeConfig{}, test.config)), "is not allowed on this node")
		must(t, plan(test.consent, test.config))
	}
	must(t, plan(NodeConfig{}, block{
		"volumes": []string{"local:/x", "../alloc/data:/y"}, "cap_add": []string{"chown"},
		"pid_mode": "container:sibling-a1", "security_opt": []string{"no-new-privileges"},
	}))
	made, err := os.ReadDir(outside)
	must(t, err)
	drivertest.Equal(t, "files made outside the alloc", len(made), 0)

	must(t, os.Remove(filepath.Join(alloc, "main/secrets")))
	must(t, os.Symlink(outside, filepath.Join(alloc, "main/secrets")))
	contains(t, fmt.Sprint(plan(NodeConfig{}, nil)), "is not allowed on this node")
}

func TestCapabilitiesStayWithinThoseAllowed(t *testing.T) {
	some := rapid.SliceOf(rapid.SampledFrom([]string{"chown", "CAP_KILL", "net_raw", "SYS_ADMIN", "all"}))
	rapid.Check(t, func(t *rapid.T) {
		allowed := capabilitySet(some.Draw(t, "allowed"))
		add, drop, err := capabilities(allowed, some.Draw(t, "added"), some.Draw(t, "dropped"))
		tooMany := slices.ContainsFunc(add, func(name string) bool { return !allowed.has(name) })
		if err == nil && (tooMany || !allowed.has(allCapabilities) && !slices.Contains(drop, allCapabilities)) {
			t.Fatalf("adds %v and drops %v", add, drop)
		}
	})
}

func TestContainerNamesAreValidAndDistinct(t *testing.T) {
	valid := regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)
	names := rapid.StringOfN(rapid.RuneFrom([]rune("a_ ./é")), 1, 200, -1)
	rapid.Check(t, func(t *rapid.T) {
		a, b := drivers.TaskID{Alloc: "1", Name: names.Draw(t, "a")}, drivers.TaskID{Alloc: "1", Name: names.Draw(t, "b")}
		if !valid.MatchString(containerName(a)) || a != b && containerName(a) == containerName(b) {
			t.Fatalf("%s and %s", containerName(a), containerName(b))
		}
	})
}

func TestSleeperStartsAtItsCode(t *testing.T) {
	for machine, codeSize := range map[string]uint64{"amd64": 9, "arm64": 28, "arm": 12} {
		program, err := sleeper(machine)
		must(t, err)
		file, err := elf.NewFile(bytes.NewReader(program))
		must(t, err)
		drivertest.Equal(t, "loaded", file.Progs[0].Filesz, uint64(len(program)))
		drivertest.Equal(t, "entry", file.Entry, file.Progs[0].Vaddr+uint64(len(program))-codeSize)
	}
}
