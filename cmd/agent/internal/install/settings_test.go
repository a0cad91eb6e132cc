package install

import (
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"caravan/agent/config"
	"caravan/drivers/docker"
)

func TestWrittenConfigSetsOnlyWhatWasChosen(t *testing.T) {
	want := config.Default()
	want.BindAddr, want.Cluster.Join = "2001:db8::1", []string{"[2001:db8::2]:4000", "n3.example.com"}
	got, err := config.Parse("agent.hcl", []byte(configText(netip.MustParseAddr("2001:db8::1"), want.Cluster.Join)))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCommentedSettingsAreValid(t *testing.T) {
	text := regexp.MustCompile(`(?m)^( *)# +(\w+( +=| \{| "\w+" \{)|\})`).ReplaceAllString(template, "$1$2")
	cfg, err := config.Parse("agent.hcl", []byte(text))
	if err != nil || cfg.Name != "web-1" || len(cfg.Client.HostVolumes) != 1 || !cfg.Drivers["docker"].(*docker.NodeConfig).AllowPrivileged {
		t.Fatalf("%v\n%s", err, text)
	}
}

// keys lists the names of the attributes and blocks in a type, as its hcl tags give them.
func keys(t reflect.Type) (names []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		name, kind, _ := strings.Cut(field.Tag.Get("hcl"), ",")
		if name != "" && !strings.HasPrefix(kind, "label") {
			names = append(append(names, name), keys(field.Type)...)
		}
	}
	return names
}

func TestEveryConfigKeyIsDocumented(t *testing.T) {
	cfg := config.Default()
	for _, part := range []struct {
		pages    []string
		settings reflect.Type
	}{
		{[]string{"configuration.md", "health.md", "vault.md"}, reflect.TypeOf(cfg)},
		{[]string{"raw-exec.md"}, reflect.TypeOf(cfg.Drivers["raw_exec"])},
		{[]string{"docker.md"}, reflect.TypeOf(cfg.Drivers["docker"])},
	} {
		var code string
		for _, page := range part.pages {
			text, err := os.ReadFile("../../../../docs/" + page)
			if err != nil {
				t.Fatal(err)
			}
			code += strings.Join(regexp.MustCompile("```[^`]*```|`[^`]*`").FindAllString(string(text), -1), " ")
		}
		names := keys(part.settings)
		if len(names) == 0 {
			t.Errorf("%s has no keys", part.settings)
		}
		for _, name := range names {
			if !regexp.MustCompile(`\b` + name + `\b`).MatchString(code) {
				t.Errorf("%s is not in %s", name, strings.Join(part.pages, " or "))
			}
		}
	}
}
