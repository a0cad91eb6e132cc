package template_test

import (
	"strings"
	"testing"

	"caravan/alloc/template"
	"caravan/model"
)

func TestOnlyTheTextInActionsIsLimited(t *testing.T) {
	words := strings.Repeat("1 ", 300_000)
	for _, start := range []string{`{{ print `, `{{ print "}}" `, `{{ print "\"}}" '"' `, "{{ print `\\` `}}` ", `{{/* it's }} */}}{{ print `} {
		check := func(data string) error {
			_, err := template.Check(model.Template{Destination: "local/a", Data: data}, model.Workload{Task: "t"}, template.Vaults{})
			return err
		}
		if err := check(start + words + "}}"); err == nil || !strings.Contains(err.Error(), "more than 512 KiB") {
			t.Errorf("a long action after %s gives %v", start, err)
		}
		if err := check(start + "}} it's " + words); err != nil {
			t.Errorf("long text after %s gives %v", start, err)
		}
	}
}
