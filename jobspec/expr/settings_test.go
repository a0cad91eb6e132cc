package expr

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"
)

func itemsIn(source string) (map[string]string, error) {
	body, err := ParseSettings("f", []byte(source))
	if err != nil {
		return nil, err
	}
	var file struct {
		Other map[string]string `hcl:"other,optional"`
		Items struct {
			All map[string]string `hcl:",remain"`
		} `hcl:"items,block"`
	}
	if diags := gohcl.DecodeBody(body, nil, &file); diags.HasErrors() {
		return nil, diags
	}
	maps.Copy(file.Items.All, file.Other)
	return file.Items.All, nil
}

func TestASettingsNameMayBeQuotedOrDotted(t *testing.T) {
	got, err := itemsIn("other = { \"in.object\" = 1 }\nitems { # \"no\" = 0\n\"db.host\" = \"x\"\nrack.id = 2\nplain = <<E\n\"text\" = 3\nE\n}\n")
	want := map[string]string{"in.object": "1", "db.host": "x", "rack.id": "2", "plain": "\"text\" = 3\n"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for source, want := range map[string]string{
		"items {\n\"a\" = 1\na = 2\n}":       `"a" is set twice`,
		"items {\n\"a.b\" = 1\n\"c\" = ]\n}": "f:3",
		"\"a.b\" = 1\nitems {\nc = 1\n}":     `"a.b"`,
	} {
		if _, err := itemsIn(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, which lacks %q", source, err, want)
		}
	}
}

func TestAnyQuotedNameComesBackAsWritten(t *testing.T) {
	word := rapid.StringOfN(rapid.RuneFrom([]rune("ab.-\"\\{}=# \né$")), 1, 6, -1)
	quoted := func(text string) []byte { return hclwrite.TokensForValue(cty.StringVal(text)).Bytes() }
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(word.Filter(func(w string) bool { return !strings.Contains(w, "$$") }), rapid.Just("v"), 1, 5).Draw(t, "items")
		source := "items {\n"
		for name, value := range want {
			source += fmt.Sprintf("%s = %q\n", quoted(name), value)
		}
		if got, err := itemsIn(source + "}\n"); err != nil || !maps.Equal(got, want) {
			t.Fatalf("%s gives %q, %v", source, got, err)
		}
	})
}
