package artifact

import (
	"cmp"
	"strings"

	"caravan/alloc/confine"
	"caravan/model"
)

// Check returns the error that [Fetch] would give on every node, so that a job can be refused when it is submitted.
// It takes the artifact as the job has it, with the name of its task, and asks no server.
func Check(spec model.Artifact, task string) error {
	f := &fetch{spec: spec}
	err := confine.Check(task, cmp.Or(spec.Destination, "local"), spec.Mode == model.ArtifactFile)
	if known, ok := withStandIns(spec); ok && err == nil {
		f.source, err = parseSource(known)
	}
	if err != nil {
		return f.failure(final(err))
	}
	return nil
}

// withStandIns replaces what has a ${...} reference, whose value only a node knows, with something that is valid.
// It reports false if not even the kind of the source is known.
func withStandIns(spec model.Artifact) (model.Artifact, bool) {
	const standIn = "host/file.zip"
	if start, _, open := strings.Cut(spec.Source, "${"); open {
		scheme, _, hasScheme := strings.Cut(start, "://")
		forced, _, isForced := strings.Cut(start, "::")
		switch {
		case hasScheme:
			spec.Source = scheme + "://" + standIn
		case isForced:
			spec.Source = forced + "::https://" + standIn
		case strings.HasPrefix(start, "/") || strings.HasPrefix(start, "."):
			spec.Source = start
		default:
			return spec, false
		}
	}
	options := map[string]string{}
	for name, value := range spec.Options {
		if strings.Contains(value, "${") {
			value = map[string]string{"archive": "zip", "filename": "file"}[name]
		}
		options[name] = value
	}
	spec.Options = options
	return spec, true
}
