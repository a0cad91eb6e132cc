package health

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/hclsimple"
)

// settings returns the values of a config by their names in a health block.
func settings(c Config) map[string]string {
	all := map[string]string{}
	for field, value := range reflect.ValueOf(c).Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("hcl"), ","); name != "" {
			all[name] = fmt.Sprint(value)
		}
	}
	return all
}

func TestEverySettingIsDecodedAndChecked(t *testing.T) {
	if err := DefaultConfig().Validate(); err != nil {
		t.Fatal(err)
	}
	for name := range settings(Config{}) {
		config := DefaultConfig()
		if err := hclsimple.Decode("agent.hcl", []byte(name+" = -1"), nil, &config); err != nil {
			t.Fatal(err)
		}
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s = -1: got %v", name, err)
		}
	}
}
