package jobspec

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"caravan/model"
)

func compileArtifact(in *api.TaskArtifact, at place) model.Artifact {
	at.require("source", *in.GetterSource)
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
