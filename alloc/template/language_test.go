package template

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"caravan/model"
)

func populated(tb testing.TB) *cluster {
	c := newCluster(tb)
	c.put("nomad/jobs/shop", "a=one", "b=two", "password=hunter2\"x")
	c.put("nomad/jobs/shop/g/t", "a=task")
	c.put("nomad/jobs/shopping", "a=not ours")
	c.put("consul", "top=1")
	c.put("consul/app", "app.yml=x", "port=80", "empty=")
	c.put("consul/app/db", "host=pg")
	c.put("consul/apple", "kind=fruit")
	c.register("web", 2, model.CheckPassing, "z", "v1.0")
	c.register("web", 1, model.CheckPassing)
	c.register("web", 3, model.CheckFailing, "z")
	c.register("db", 1, model.CheckWarning)
	c.must(os.WriteFile(c.path("local/in"), []byte("content"), 0o600))
	return c
}

func TestLanguage(t *testing.T) {
	const shop = `{{with nomadVar "nomad/jobs/shop"}}`
	c := populated(t)
	for text, want := range map[string]string{
		`{{env "NOMAD_TASK_NAME"}}|{{env "PATH"}}|{{envOrDefault "NO" "d"}}|{{envOrDefault "EMPTY" "d"}}`: "t||d|",
		`{{file "local/in"}} {{file "/local/in"}}`:                                                        "content content",

		shop + `{{.a}} {{.a.Key}} {{.b.Value | toUpper}} {{.a | toJSON}} [{{.nope}}]{{end}}`:     `one a TWO "one" []`,
		shop + `{{.Keys}} {{(index .Tuples 1).V}} {{index .Values 0}} {{.ItemsMap.a}}{{end}}`:    "[a b password] two one one",
		shop + `{{.Metadata.Path}} {{.Parent.Items.b}} {{.a.Metadata.Namespace}}{{end}}`:         "nomad/jobs/shop two default",
		`{{nomadVar "nomad/jobs/shop/g/t@default" | toJSON}} {{nomadVarExists "nomad/jobs"}}`:    `{"a":"task"} false`,
		`{{nomadVarList "nomad"}} {{range nomadVarListSafe "consul/app/"}}{{.Path}}{{end}}`:      "[nomad/jobs/shop nomad/jobs/shop/g/t] consul/app/db",
		`{{key "top"}} {{key "/app/app.yml@dc1"}} {{keyOrDefault "app/empty" "d"}}`:              "1 x d",
		`{{keyExists "app/empty"}} {{keyExists "app"}} {{keyExists "../nomad/jobs/shopping/a"}}`: "true false false",
		`{{range ls "app"}}{{.Key}}={{.Value}} {{end}}{{ls "none" | toJSON}}`:                    "app.yml=x empty= port=80 []",
		`{{tree "app/" | explode | toJSON}}`:                                                     `{"app.yml":"x","db":{"host":"pg"},"empty":"","port":"80"}`,
		`{{(safeTree "app" | byKey).db.host.Path}} {{len (tree "/")}} {{len (safeLs "/")}}`:      "app/db/host 6 1",

		`{{range service "web"}}{{.Node}} {{.Address}}:{{.Port}} {{.Tags | join ","}};{{end}}`:                          "n1 192.0.2.1:80 ;n2 192.0.2.2:80 v1.0,z;",
		`{{len (service "v1.0.web")}} {{len (service "web@dc1")}} {{len (service "web" "any")}}`:                        "1 1 3",
		`{{len (service "db")}} {{range service "db|passing, warning"}}{{.Status}}{{end}}`:                              "0 warning",
		`{{range nomadService "z.web"}}{{.Node}} {{.JobID}} {{.Datacenter}};{{end}}`:                                    "id2 job dc2;id3 job dc3;",
		`{{len (nomadService 2 "key" "web")}} {{nomadService "none" | toJSON}}`:                                         "2 []",
		`{{nomadServices | toJSON}} {{len (services "@dc2")}}`:                                                          `[{"Name":"db","Tags":[]},{"Name":"web","Tags":["v1.0","z"]}] 1`,
		`{{len (nomadService "web" | byTag).z}} {{range $k, $_ := service "web" | byMeta "shard|int,x"}}{{$k}} {{end}}`: "2 00001__no_x_ 00002__no_x_ ",
		`{{range nodes}}{{.Node}},{{.Address}} {{end}}{{datacenters}}`:                                                  "n1,192.0.2.1 n2,192.0.2.2 [dc1 dc2]",

		`{{range service "web~n2"}}{{.Node}} {{end}}{{range nodes "~n2"}}{{.Node}} {{end}}{{len (node "n1").Services}}`: "n2 n1 n2 n1 2",
		`{{range service "db|any"}}{{range .Checks}}{{.Status}} {{end}}{{end}}{{(node "n1@dc2").Node}}`:                 "passing warning <nil>",

		// Where Nomad fails, or quietly gives something else.
		shop + `{{.a | toUpper}} {{contains .b (split "," "two")}} {{.nope | sprig_default "d"}}{{end}}`:                         "ONE true d",
		`{{with nomadVar "consul/app"}}{{.port | sprig_int}} {{sprig_hasKey . "port"}} {{toTOML (sprig_dict "p" .port)}}{{end}}`: `80 true p = "80"`,
		`{{nomadVar "consul/app/db" | toYAML}} {{splitToMap "," "=" "a=1" | sprig_keys}} {{parseYAML "a: {b: 1}" | toJSON}}`:     `host: pg [a] {"a":{"b":1}}`,
		`{{in (parseJSON "[1]") 1}} {{subtract (parseUint "2") (parseUint "1")}} {{containsAll (split "," "a") "abc"}}`:          "true -1 true",

		`{{add 1 2}} {{5 | subtract 2}} {{10 | divide 4}} {{10.0 | divide 4}} {{7 | modulo 4}}`:         "3 3 2 2.5 3",
		`{{multiply 2 1.5}} {{minimum 2 5}} {{maximum 2 5.5}} {{loop 3}} {{loop 5 "8"}}`:                "3 2 5.5 [0 1 2] [5 6 7]",
		`{{"a\n\nb\n" | indent 2}}{{" a,b " | split ","}} {{"a:b" | splitToMap "," ":"}}`:               "  a\n\n  b\n[a b] map[a:b]",
		`{{"hello wORLD_x-y" | toTitle}} {{"xax" | trim "x"}} {{"xax" | trimPrefix "x"}}`:               "Hello WORLD_x-Y a ax",
		`{{regexReplaceAll "a(.)" "$1" "abac"}} {{regexMatch "^a" "ab"}} {{replaceAll "a" "b" "aa"}}`:   "bc true bb",
		`{{"" | parseInt}} {{"" | parseBool}} {{"" | parseJSON}} {{"a: [1]" | parseYAML}}`:              "0 false map[] map[a:[1]]",
		`{{$m := parseJSON "{\"a\":{\"b\":\"<\"}}"}}{{toUnescapedJSON $m}} {{toYAML $m}} {{toTOML $m}}`: "{\"a\":{\"b\":\"<\"}} a:\n  b: < [a]\n  b = \"<\"",
		`{{base64URLEncode "??>>"}} {{base64Decode "Pz8+Pg=="}} {{md5sum "a"}}`:                         "Pz8-Pg== ??>> 0cc175b9c0f1b6a831c399e269772661",
		`{{"m" | hmacSHA256Hex "k"}}`: "f38a0dd8807b56321ba9af065fa13929061dcaa0ece90b193e69fdd9fe24deb0",
		`{{$l := split "," "a,b"}}{{contains "a" $l}} {{in $l "c"}} {{in "abc" "b"}} {{in (loop 3) 2}}`:                                       "true false true true",
		`{{$l := sprig_list "a" "c"}}{{$t := split "," "a,b"}}{{containsAll $l $t}} {{containsAny $l $t}}`:                                    "false true",
		`{{$a := parseYAML "{a: 1, b: {x: 1}}"}}{{$b := parseYAML "{a: 2, b: {z: 2}}"}}{{mergeMap $a $b}} {{(mergeMapWithOverride $a $b).a}}`: "map[a:1 b:map[x:1 z:2]] 2",
		`{{scratch.Set "a" 1}}{{scratch.SetX "a" 2}}{{scratch.Get "a"}} {{scratch.Key "b"}}`:                                                  "1 false",
		`{{scratch.MapSet "m" "b/c" 1}}{{scratch.MapSetX "m" "a" 2}}{{scratch.MapValues "m"}} {{scratch.Get "m" | explodeMap}}`:               "[2 1] map[a:2 b:map[c:1]]",
		`{{define "t"}}<{{.}}>{{end}}{{executeTemplate "t" "x" | toUpper}}{{range 200}}{{$_ := executeTemplate "t"}}{{end}}`:                  "<X>",
		`{{"" | sprig_default "d" | sprig_upper}} {{sprig_seq 3}} {{printf "%02d" 7}}`:                                                        "D 1 2 3 07",
	} {
		if got, err := c.render(text); got != want || err != nil {
			t.Errorf("%s\n got %q, %v\nwant %q", text, got, err, want)
		}
		if warnings, err := Check(model.Template{Data: text, Destination: "out"}, c.task.Workload, Vaults{}); err != nil || len(warnings) > 0 {
			t.Errorf("%s is rendered, but Check gives %q, %v", text, warnings, err)
		}
	}
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	const secret = `{{$s := (nomadVar "nomad/jobs/shop").password.Value}}`
	c := populated(t)
	c.must(os.Symlink("/etc/hostname", c.path("local/link")))
	c.must(syscall.Mkfifo(c.path("local/pipe"), 0o600))
	for text, want := range map[string]string{
		"\n{{if}}":                             "template for local/out: text:2: missing value for if",
		`{{secret "/"}}`:                       "a secret's path is such as",
		`{{plugin "sh"}}`:                      "may not run programs",
		`{{"a" | upper}}`:                      "did you mean sprig_upper?",
		`{{sprig_env "PATH"}}`:                 `"sprig_env" not defined`,
		`{{mustEnv "EMPTY"}}`:                  "EMPTY is empty",
		`{{parseInt "x"}}`:                     "invalid syntax",
		`{{divide 0 1}}`:                       "divide by zero",
		`{{service "web?peer=a"}}`:             "is not of the form",
		`{{nomadVarExists "consul/app@prod"}}`: "may not read",
		`{{file "../../x"}}`:                   "outside the task's folder",
		`{{file "local/link"}}`:                "escapes",
		`{{file "local/pipe"}}`:                "not a plain file",

		secret + `{{parseInt $s}}`:                      "at <parseInt $s>: it failed on the value",
		secret + `{{range $s}}{{end}}`:                  "withheld",
		secret + `{{sprig_fail (sprig_substr 0 6 $s)}}`: "withheld",
		secret + `{{nomadVar (print $s "@prod")}}`:      "variable <redacted>",
		secret + `{{$s.Value}}`:                         "can't evaluate field Value in type string",

		`{{range 1000000000000}}{{end}}`:                                           "endless loop",
		`{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`:                    "more than 100 deep",
		`{{define "a"}}{{executeTemplate "a"}}{{end}}{{template "a"}}`:             "more than 100 deep",
		`{{range 99}}{{sprig_repeat 1000000 "x"}}{{end}}`:                          "output is larger",
		`{{$s := "x"}}{{range 64}}{{$s = print $s $s}}{{end}}`:                     "print would make more",
		`{{sprig_until 99999999999}}`:                                              "sprig_until would make more",
		`{{sprig_seq 99999999999}}`:                                                "sprig_seq would make more",
		`{{$d := sprig_dict}}{{mergeMap $d (sprig_dict "self" $d)}}`:               "mergeMap would make more",
		`{{toUpper (len "a")}}`:                                                    "argument 1 of toUpper is of the wrong type",
		`{{$s := "%"}}{{range 99}}{{$s = urlquery $s $s}}{{end}}`:                  "urlquery would make more",
		`{{sockaddr "range 1000000000000}}{{end"}}`:                                "without braces",
		`{{sockaddr "1" (sprig_repeat 64 "| printf \"%[1]v%[1]v\"")}}`:             "printf would make more",
		`{{loop 99999999999}}`:                                                     "loop would make more",
		`{{$d := sprig_dict}}{{sprig_set $d "self" $d}}`:                           "sprig_set would make more",
		`{{scratch.MapSet "m" "a" 1}}{{scratch.MapSet "m" "a" (scratch.Get "m")}}`: "MapSet would make more",
	} {
		_, err := c.render(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s\n got %v\nwant %q", text, err, want)
		}
	}
}

func BenchmarkRender(b *testing.B) {
	const text = `{{with nomadVar "nomad/jobs/shop"}}A={{.a}}{{end}}{{range nomadService "web"}}{{.Address}}{{end}}`
	set := populated(b).set(model.Template{Data: text, Destination: "local/out"})
	for b.Loop() {
		if _, err := set.Render(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}
