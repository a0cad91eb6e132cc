package rawexec

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckConfig(t *testing.T) {
	for config, want := range map[string]string{
		`{"command": "a", "args": [1, true, "${X}"], "work_dir": "${DIR}", "oom_score_adj": "${N}"}`: "<nil>",

		`{}`:                                                      "config.command is required",
		`{"command": "a", "arg": []}`:                             `did you mean "args"?`,
		`{"command": "a", "args": "-v"}`:                          "config.args must be a list",
		`{"command": "a", "work_dir": "local"}`:                   "absolute path",
		`{"command": "a", "oom_score_adj": -1}`:                   "from 0 to 1000",
		`{"command": "a", "denied_envvars": ["["]}`:               "is not a name",
		`{"command": "a", "cgroup_v2_override": "x"}`:             "cgroup_v2_override is not supported",
		`{"command": "a", "cgroup_v1_override": [{"pids": "x"}]}`: "cgroup_v1_override is not supported",
	} {
		if _, err := CheckConfig([]byte(config)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", config, err, want)
		}
	}
}

func TestBadIDRanges(t *testing.T) {
	for _, bad := range []string{"root", "5-1", "1,", "-1", "4294967296"} {
		if (Settings{DeniedGIDs: bad}).Validate() == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
