package artifact

import (
	"strings"
	"testing"

	"caravan/model"
)

func TestCheck(t *testing.T) {
	const url = "https://admin:hunter2@example.com"
	for _, c := range []struct {
		spec model.Artifact
		want string
	}{
		{model.Artifact{Source: url + "/a.zip", Mode: model.ArtifactDir}, ""},
		{model.Artifact{Source: url + "/a?checksum=file:" + url + "/SUMS"}, ""},
		{model.Artifact{Source: "github.com/a/b//dir?ref=v1&depth=1"}, ""},
		{model.Artifact{Source: "${NOMAD_META_url}"}, ""},
		{model.Artifact{Source: "github.com/a/${meta.repo}"}, ""},
		{model.Artifact{Source: "git::${NOMAD_META_url}", Options: options{"depth": "${meta.depth}", "checksum": "${meta.none}"}}, ""},
		{model.Artifact{Source: "http://${attr.unique.network.ip-address}:80/${meta.a}", Mode: model.ArtifactDir}, ""},
		{model.Artifact{Source: url + "/a", Mode: model.ArtifactDir, Options: options{"archive": "${meta.format}"}}, ""},
		{model.Artifact{Source: url, Options: options{"filename": "${meta.name}", "checksum": "md5:${meta.sum}"}}, ""},
		{model.Artifact{Source: url + "/a", Destination: "${NOMAD_ALLOC_DIR}"}, ""},

		{model.Artifact{Source: "s3::" + url + "/a"}, "only http(s)"},
		{model.Artifact{Source: "s3::${NOMAD_META_url}"}, "only http(s)"},
		{model.Artifact{Source: "file:///etc/${meta.name}"}, "only http(s)"},
		{model.Artifact{Source: "./files/${meta.name}"}, "only http(s)"},
		{model.Artifact{Source: "files/app.zip"}, "only http(s)"},
		{model.Artifact{Source: url}, "names no file"},
		{model.Artifact{Source: url + "/a", Mode: model.ArtifactDir}, "single file"},
		{model.Artifact{Source: url + "/a?checksum=sha256:xyz"}, "the option checksum"},
		{model.Artifact{Source: url + "/${meta.a}", Options: options{"archive": "rar"}}, "the option archive"},
		{model.Artifact{Source: "git::" + url + "/a?depth=all"}, "the option depth"},
		{model.Artifact{Source: "git::" + url + "/a", Options: options{"sshkey": "hunter2!"}}, "the option sshkey"},
		{model.Artifact{Source: url + "/a", Destination: "../other/local"}, "outside the task's folder"},
		{model.Artifact{Source: url + "/a", Destination: "local/", Mode: model.ArtifactFile}, "is a folder"},
	} {
		err := Check(c.spec, "t")
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter")) {
			t.Errorf("%+v: got %v, want %q", c.spec, err, c.want)
		}
	}
}
