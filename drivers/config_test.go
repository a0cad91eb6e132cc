package drivers

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

type sampleBlock struct {
	Name string `json:"name"`
	Size uint8  `json:"size"`
}

type sample struct {
	Args   []string          `json:"args"`
	Count  int64             `json:"count"`
	On     *bool             `json:"on"`
	Labels map[string]string `json:"labels"`
	One    sampleBlock       `json:"one"`
	Many   []sampleBlock     `json:"many"`
}

func TestDecodeConfigConvertsAsHCLDoes(t *testing.T) {
	got := sample{One: sampleBlock{Name: "default"}}
	err := DecodeConfig([]byte(`{"args": [9007199254740993, 0.5, true], "count": "12", "on": "false",
		"labels": [{"a": 1}, {"b": "c"}], "one": [{"size": 3}], "many": {"name": "x"}}`), &got)
	want := sample{
		Args: []string{"9007199254740993", "0.5", "true"}, Count: 12, On: new(false),
		Labels: map[string]string{"a": "1", "b": "c"}, One: sampleBlock{"default", 3}, Many: []sampleBlock{{Name: "x"}},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestDecodeConfigReportsEveryError(t *testing.T) {
	err := DecodeConfig([]byte(`{"args": [[]], "count": "${N}", "on": "maybe", "labels": 1, "one": [{}, {}],
		"many": [{"nam": "x", "size": 256}]}`), &sample{})
	for _, want := range []string{
		"config.args[0] must be a single value", "config.count must be a whole number", "config.on must be true or false",
		"config.labels must be a map", "config.one may be given only once",
		`config.many[0] has no setting "nam"; did you mean "name"?`, "config.many[0].size must be a whole number",
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

func TestDecodeUnresolvedConfigLetsReferencesPass(t *testing.T) {
	if err := DecodeUnresolvedConfig([]byte(`{"count": "${N}", "on": "${ON}"}`), &sample{}); err != nil {
		t.Fatal(err)
	}
}

func TestDecodeConfigReadsWhatJSONWrote(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[sample]().Draw(t, "config")
		encoded, _ := json.Marshal(want)
		var got sample
		err := DecodeConfig(encoded, &got)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}
