package jobspec

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/redact"
)

// redacted stands in for a password or the like.
const redacted = redact.Mark

// Redact overwrites the registry passwords, the artifacts' credentials and those of any other URL in a job that came
// from [ReadBack]. The job's Submission holds them too, and cannot be redacted.
func Redact(job *api.Job) {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			for key, value := range task.Config {
				if strings.EqualFold(key, "auth") {
					redactLogins(value)
				}
			}
			for _, artifact := range task.Artifacts {
				redactArtifact(artifact)
			}
		}
	}
	*job = redact.Copy(*job)
}

// redactArtifact hides every header and all but the harmless options, since any of them may hold a credential.
func redactArtifact(artifact *api.TaskArtifact) {
	for name := range artifact.GetterHeaders {
		artifact.GetterHeaders[name] = redacted
	}
	for name := range artifact.GetterOptions {
		if !slices.Contains([]string{"archive", "checksum", "depth", "filename", "ref"}, name) {
			artifact.GetterOptions[name] = redacted
		}
	}
	if checksum, given := artifact.GetterOptions["checksum"]; given { // it may be file: and a URL
		artifact.GetterOptions["checksum"] = redactURL(checksum)
	}
	if source := artifact.GetterSource; source != nil {
		*source = redactURL(*source)
	}
}

// redactURL also hides the whole query, where a signed URL has its credentials under any names.
func redactURL(url string) string {
	url = redact.Text(url)
	if address, _, hasQuery := strings.Cut(url, "?"); hasQuery {
		return address + "?" + redacted
	}
	return url
}

func redactLogins(auth any) {
	for _, entry := range listOf(auth) {
		login, _ := entry.(map[string]any)
		for key := range login {
			if strings.EqualFold(key, "password") {
				login[key] = redacted
			}
		}
	}
}

// isPassword is the same rule for a config key that a diff has flattened, such as auth[0][password].
func isPassword(key string) bool {
	key = strings.ToLower(key)
	return strings.HasPrefix(key, "auth[") && strings.Contains(key, "[password]")
}

// listOf returns the elements of a free-form list. Any other value stands for a list of one.
func listOf(value any) []any {
	v := reflect.ValueOf(value)
	switch v.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.Slice:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = v.Index(i).Interface()
		}
		return list
	default:
		return []any{value}
	}
}
