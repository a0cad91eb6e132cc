package rawexec

import (
	"os"
	"os/user"
	"testing"

	"caravan/drivers/process"
	"caravan/model"
)

func TestWhatATaskInherits(t *testing.T) {
	own, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"HOME", "KEPT", "BY_NODE", "BY_TASK", "VAULT_TOKEN"} {
		t.Setenv(name, "agent")
	}
	settings := Settings{DeniedEnv: []string{"*_NODE"}}
	task := &model.Task{Config: []byte(`{"command": "${HOME}/a", "oom_score_adj": "${meta.oom}", "denied_envvars": ["BY_TASK"]}`)}
	expect := func(name, want string) {
		t.Helper()
		if got := process.EnvValue(settings.inherited(task), name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	for name, want := range map[string]string{"HOME": "agent", "KEPT": "agent", "BY_NODE": "", "BY_TASK": "", "VAULT_TOKEN": ""} {
		expect(name, want)
	}
	task.User = own.Username
	expect("HOME", own.HomeDir)

	task.User = ""
	os.Unsetenv("HOME") // as under systemd
	expect("HOME", own.HomeDir)
}
