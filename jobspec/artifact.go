package jobspec

import (
	"cmp"
	"encoding/hex"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

func compileArtifact(in *api.TaskArtifact, at place) model.Artifact {
	at.require("source", *in.GetterSource)
	checkChecksum(in.GetterOptions["checksum"], at)
	return model.Artifact{
		Source:      *in.GetterSource,
		Destination: checkPath(at, "destination", "", cmp.Or(*in.RelativeDest, "local/")),
		Mode:        oneOf(at, "mode", cmp.Or(*in.GetterMode, "any"), model.ArtifactAny, model.ArtifactFile, model.ArtifactDir),
		Options:     in.GetterOptions,
		Headers:     in.GetterHeaders,
		Insecure:    *in.GetterInsecure,
		Chown:       in.Chown,
	}
}

func checkChecksum(checksum string, at place) {
	kind, digits, _ := strings.Cut(checksum, ":")
	if checksum == "" || kind == "file" || hasReference(checksum) {
		return
	}
	size, known := map[string]int{"md5": 16, "sha1": 20, "sha256": 32, "sha512": 64}[kind]
	if hash, err := hex.DecodeString(digits); !known || err != nil || len(hash) != size {
		at.errorf("options", `the checksum %q is not "md5:", "sha1:", "sha256:" or "sha512:" and such a hash in hex`, checksum)
	}
}
