package config

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"caravan/cluster"
	"caravan/drivers/rawexec"
	"caravan/internal/text/texttest"
	"caravan/model"
)

const sample = `
name      = "café-1"
bind_addr = "192.0.2.11"
ports { http = 8080 }

cluster {
  join = ["192.0.2.12", "node3.example.com:4648", "[2001:db8::1]:1", "2001:db8::2"]
}

client {
  gc_max_allocs = 7
  meta = { "rack.row" = "3" }
  meta {
    owner = "ops"
  }
  reserved {
    reserved_ports = "22, 8000-8080"
  }
  host_volume "data" {
    path = "/srv/data"
  }
}

health {
  queued_starts = 9
}

plugin "raw_exec" {
  config {
    enabled = false
  }
}
`

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("agent.hcl", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestWhatIsGivenAppliesAndTheRestKeepsItsDefault(t *testing.T) {
	want := Default()
	want.Name, want.BindAddr, want.Ports.HTTP = "café-1", "192.0.2.11", 8080
	want.Cluster.Join = []string{"192.0.2.12", "node3.example.com:4648", "[2001:db8::1]:1", "2001:db8::2"}
	want.Client.GCMaxAllocs, want.Client.Meta = 7, map[string]string{"rack.row": "3", "owner": "ops"}
	want.Client.Reserved.Ports = "22, 8000-8080"
	want.Client.HostVolumes = []HostVolume{{Name: "data", Path: "/srv/data"}}
	want.Health.QueuedStarts, want.Drivers["raw_exec"] = 9, &rawexec.Settings{Enabled: new(false)}
	for form, file := range texttest.Saved(sample) {
		if diff := cmp.Diff(want, parse(t, string(file))); diff != "" {
			t.Errorf("%s: %s", form, diff)
		}
	}
	c := parse(t, sample)
	if got := c.Client.Reserved.Ports.Value(); !slices.Equal(got, []model.PortRange{{Min: 22, Max: 22}, {Min: 8000, Max: 8080}}) {
		t.Errorf("the reserved ports are %v", got)
	}
	if got := c.Client.GC().MaxAge; got != 7*24*time.Hour {
		t.Errorf("gc_max_age is %v", got)
	}
}

func TestMistakesAreNamedAllAtOnce(t *testing.T) {
	for text, wants := range map[string][]string{
		"namme = \"x\"\nclient {\n  gc_max_alocs = 1\n}":                               {`agent.hcl:1`, `Did you mean "name"`, `agent.hcl:3`, `"gc_max_allocs"`},
		`server { enabled = true }`:                                                    {`"enabled"`},
		`vault { enabled = true }`:                                                     {"vault.address"},
		`server { oidc_issuer = "example" }`:                                           {"server.oidc_issuer"},
		"vault {\ndefault_identity {\nextra_claims = { a = \"${job.nothing}\" }\n}\n}": {"nothing"},
		"\nname = \"caf\xe9\"":                                                         {`agent.hcl:2: this line is not UTF-8`},
		`plugin "podman" {}`:                                                           {`not "podman"`},
		"plugin \"docker\" {\n config {\n nope = 1\n}\n}":                              {`agent.hcl:3`, `"nope"`},
		`ports { http = 70000 }`:                                                       {`agent.hcl:1`, `65535`},
		"bind_addr = \"eth0\"\nlog_level = \"loud\"":                                   {`bind_addr: "eth0"`, `log_level: "loud"`},
		`cluster { join = ["http://a"] }`:                                              {`cluster.join: "http://a"`},
		`cluster { takeover = "never" }`:                                               {`cluster.takeover`},
		`client { gc_interval = "5" }`:                                                 {`client.gc_interval: "5"`},
		`client { gc_disk_usage_threshold = 180 }`:                                     {`gc_disk_usage_threshold`},
		`client { node_pool = "gpu.large" }`:                                           {`client.node_pool: "gpu.large"`},
		`health { queued_starts = 0 }`:                                                 {`agent.hcl: health: queued_starts is 0`},
		`tls { cert_file = "a.pem" }`:                                                  {`cert_file and key_file`},
		"client {\n host_network \"vpn\" {}\n}":                                        {`needs a cidr or an interface`},
		"client {\n reserved { cores = \"3-1\" }\n}":                                   {`client.reserved.cores`},
		"name = " + strings.Repeat("!", 260_000):                                       {`nested more than`},
		"name = " + strings.Repeat("[", 100_000):                                       {`nested more than`},
	} {
		_, err := Parse("agent.hcl", []byte(text))
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.60q gave %.300v, which lacks %q", text, err, want)
			}
		}
	}
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "agent.hcl")
	if err := os.WriteFile(path, []byte("data_dir = \"data\"\ncluster { key_file = \"cluster.key\" }"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load(path)
	if err != nil || c.DataDir != filepath.Join(dir, "data") {
		t.Fatalf("got %+v, %v", c, err)
	}
	if _, err := c.LoadKeyring(); err == nil || !strings.Contains(err.Error(), filepath.Join(dir, "cluster.key")) || !strings.Contains(err.Error(), "agent keygen") {
		t.Errorf("a missing key file gave %v", err)
	}
	if _, err := Load("/dev/zero"); err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("an endless file gave %v", err)
	}
}

func TestAReloadHoldsBackWhatNeedsARestart(t *testing.T) {
	running := parse(t, sample)
	live, waiting := running.Reload(parse(t, strings.NewReplacer("8080 }", "9090 }", "= 7", "= 8", "false", "true").Replace(sample)))
	if live.Ports.HTTP != 8080 || *live.Drivers["raw_exec"].(*rawexec.Settings).Enabled || live.Client.GCMaxAllocs != 8 || running.Client.GCMaxAllocs != 7 {
		t.Errorf("after the reload: %+v", live)
	}
	if want := []string{"ports", `plugin "raw_exec"`}; !slices.Equal(waiting, want) {
		t.Errorf("%q wait, want %q", waiting, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, source []byte) {
		c, err := Parse("agent.hcl", source)
		if err == nil && (!c.HTTPAddr().IsValid() || c.Client.GC().Validate() != nil) {
			t.Errorf("accepted %+v", c)
		}
	})
}

func TestAKeyOfMetaMayBeQuoted(t *testing.T) {
	c := parse(t, "client {\n  meta { \"rack.id\" = 1 }\n}")
	if diff := cmp.Diff(map[string]string{"rack.id": "1"}, c.Client.Meta); diff != "" {
		t.Error(diff)
	}
}

func TestHowKeysAndCertificatesWereSavedDoesNotMatter(t *testing.T) {
	save := func(file []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	keys := cluster.NewKey() + "\n" + cluster.NewKey() + "\n"
	ring, _ := cluster.ParseKeyring(keys)
	c := Default()
	for form, file := range texttest.Saved(keys) {
		c.Cluster.KeyFile = save(file)
		loaded, err := c.LoadKeyring()
		if err == nil {
			_, _, err = loaded.Unseal(ring.Seal(nil))
		}
		if err != nil {
			t.Errorf("a key file in %s: %v", form, err)
		}
	}
	c.Cluster.KeyFile = save(texttest.Latin1(keys + "clé\n"))
	if _, err := c.LoadKeyring(); err == nil || !strings.Contains(err.Error(), ":3: this line is not UTF-8") {
		t.Errorf("a key file in Latin-1: %v", err)
	}

	issued := ring.Authority().Issue("localhost")
	private, _ := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	key := texttest.Saved(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	for form, file := range texttest.Saved(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate[0]}))) {
		if _, err := (&TLS{CertFile: save(file), KeyFile: save(key[form])}).LoadCertificate(); err != nil {
			t.Errorf("a certificate in %s: %v", form, err)
		}
	}
}
