package jobspec

import (
	"strings"

	"github.com/hashicorp/nomad/api"
)

// redacted stands in for a registry password.
const redacted = "<redacted>"

// Redact overwrites the registry passwords in a job that came from [ReadBack].
// The job's Submission holds them too, and cannot be redacted.
func Redact(job *api.Job) {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			for key, value := range task.Config {
				if strings.EqualFold(key, "auth") {
					redactLogins(value)
				}
			}
		}
	}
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
