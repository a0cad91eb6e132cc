package template

import (
	"maps"
	"strings"
	"testing"
	"testing/synctest"

	"caravan/internal/bubble"
	"caravan/model"
)

func shopWithSecrets(t *testing.T) *cluster {
	c := newCluster(t)
	c.put("vault/kv/shop/db", "user=web", "word=hunter2")
	c.put("vault/kv/shop/tls/example_com", "certificate=CERT", "private_key=KEY")
	c.put("vault/kv/shop/blob", "data=plain")
	c.put("vault/kv/shop-admin", "word=root")
	c.share("vault/kv/shop")
	return c
}

func TestVariablesStandInForSecrets(t *testing.T) {
	for text, want := range map[string]string{
		`{{with secret "kv/data/shop/db"}}{{.Data.data.word}} {{.Data.word}}{{end}}`:            "hunter2 hunter2",
		`{{with secret "/kv/shop/db/"}}{{.Data.data.word}} {{.Data.word}}{{end}}`:               "hunter2 hunter2",
		`{{with secret "kv/shop/db"}}{{range $k, $v := .Data}}{{$k}} {{end}}{{end}}`:            "user word ",
		`{{with secret "kv/data/shop/db"}}{{.Data.data | toJSON}}{{end}}`:                       `{"user":"web","word":"hunter2"}`,
		`{{with secret "kv/data/shop/db"}}{{index .Data "data" "user"}}{{end}}`:                 "web",
		`{{(secret "kv/shop/blob").Data.data}} {{(secret "kv/data/shop/blob").Data.data.data}}`: "plain plain",
		`{{secrets "kv/metadata/shop"}} {{secrets "kv/shop/tls/"}} {{secrets "kv"}}`:            "[blob db tls/] [example_com] [shop/]",
		`{{with pkiCert "kv/shop/tls/example.com" "ttl=1h"}}{{.Cert}}{{.Data.Key}}{{end}}`:      "CERT\nKEY\n",
	} {
		if got, err := shopWithSecrets(t).render(text); got != want || err != nil {
			t.Errorf("%s gives %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestErrorsHideWhatStandsInForASecret(t *testing.T) {
	_, err := shopWithSecrets(t).render(`{{(secret "kv/shop/db").Data.word | base64Encode | parseInt}}`)
	if err == nil || !strings.Contains(err.Error(), "withheld") {
		t.Errorf("got %v", err)
	}
}

func TestTaskWaitsForAShareAndStopsReadingWithoutIt(t *testing.T) {
	for _, text := range []string{`{{(secret "kv/shop-admin").Data.word}}`, `{{(nomadVar "vault/kv/shop-admin").word}}`} {
		bubble.Test(t, func(t *testing.T) {
			c := shopWithSecrets(t)
			var waits []model.Wait
			c.task.Waiting = func(now []model.Wait) { waits = now }
			expectWait := func() {
				t.Helper()
				synctest.Wait()
				if len(waits) != 1 || waits[0].Kind != model.WaitForShare || !strings.Contains(waits[0].Remedy, "agent var share -job shop vault/kv/shop-admin") {
					t.Fatalf("%s waits for %v", text, waits)
				}
			}
			set := c.set(model.Template{Data: text, Destination: "local/out"})
			go func() {
				_, err := set.Render(t.Context())
				for err == nil {
					_, err = set.Next(t.Context(), nil)
				}
			}()
			expectWait()

			c.share("vault/kv")
			synctest.Wait()
			c.expectFile("local/out", "root")
			if len(waits) > 0 {
				t.Errorf("it still waits for %v", waits)
			}

			c.share()
			c.put("vault/kv/shop-admin", "word=changed")
			expectWait()
			c.expectFile("local/out", "root")
		})
	}
}

func TestCheckSaysWhatNeedsARealVault(t *testing.T) {
	task := model.Workload{Job: model.JobKey{Namespace: "team", ID: "shop/periodic-1"}, Task: "t", Shared: []string{"vault/kv", "vault/pki", "vault/db"}}
	for text, want := range map[string]string{
		`{{secret "kv/data/creds/x"}}{{secrets "kv"}}`:  "",
		`{{secret "other/data/x"}}`:                     "`agent var share -namespace team -job shop vault/other/x`",
		`{{secret "db/creds/web"}}`:                     "needs a real Vault",
		`{{secret "kv/data/x?version=1"}}`:              "needs a real Vault",
		`{{secret "pki/issue/web" (env "A")}}`:          "needs a real Vault",
		`{{pkiCert "pki/issue/web"}}`:                   "needs a real Vault",
		`{{secret (env "PATH") "common_name=example"}}`: "needs a real Vault",
	} {
		spec := model.Template{Data: text, Destination: "local/out"}
		warnings, err := Check(spec, task, Vaults{WhyStandIns: "none is configured"})
		if got := strings.Join(warnings, "\n"); err != nil || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s draws %q (%v), want %q", text, got, err, want)
		}
		if warnings, err := Check(spec, task, Vaults{}); len(warnings) > 0 || err != nil {
			t.Errorf("with a Vault, %s draws %q (%v)", text, warnings, err)
		}
	}
}

func TestSecretsDependOnTheirStandIns(t *testing.T) {
	task := model.Workload{Job: model.JobKey{Namespace: "default", ID: "shop"}, Task: "t", Shared: []string{"vault/kv"}}
	key := model.VariableKey{Namespace: "default", Path: "vault/kv/a/b"}
	for text, want := range map[string]bool{
		`{{secret "kv/data/a/b"}}`: true, `{{pkiCert "kv/a/b"}}`: true, `{{secrets "kv/metadata"}}`: true, `{{secret (env "P")}}`: true,
		`{{secret "kv/a"}}`: false, `{{secrets "kv/c"}}`: false,
	} {
		if DependsOn(model.Template{Data: text}, task, key) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
	for block, want := range map[model.SecretBlock]bool{
		{Provider: model.FromVault, Path: "kv/data/a/b"}: true, {Provider: model.FromVariables, Path: "vault/kv/a/b@default"}: true,
		{Provider: model.FromVault, Path: "${meta.x}"}: true, {Provider: model.FromVariables, Path: "kv/a/b"}: false,
	} {
		if BlocksDependOn([]model.SecretBlock{block}, task, key) != want {
			t.Errorf("%v: want %v", block, want)
		}
	}
}

func TestSecretBlockWaitsForTheKeysThatAreNamed(t *testing.T) {
	c := shopWithSecrets(t)
	spec := &model.Task{
		Env:     map[string]string{"A": "${secret.db.word}:${secret.db.port}"},
		Secrets: []model.SecretBlock{{Name: "db", Provider: model.FromVault, Path: "kv/data/shop/db"}},
	}
	var told []string
	c.task.Waiting = func(waits []model.Wait) {
		told = append(told, convert(waits, model.Wait.String)...)
		c.put("vault/kv/shop/db", "word=hunter2", "port=5432")
	}
	values, err := ReadBlocks(t.Context(), c.task, spec, strings.Clone, c)
	if err != nil || !maps.Equal(values, map[string]string{"secret.db.word": "hunter2", "secret.db.port": "5432"}) {
		t.Errorf("got %v, %v", values, err)
	}
	if len(told) != 1 || told[0] != "key port of secret kv/data/shop/db" {
		t.Errorf("it waited for %q", told)
	}
}
