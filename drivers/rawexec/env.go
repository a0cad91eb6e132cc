package rawexec

import (
	"fmt"
	"os"
	"os/user"
	"path"
	"slices"

	"caravan/drivers"
	"caravan/drivers/process"
	"caravan/drivers/supervisor"
	"caravan/model"
)

// inherited returns the variables that a task has besides those that it is given. It is called in the agent, whose
// environment the plugin starts with. A task with a bad user or config fails when it starts, so errors can wait.
func (s Settings) inherited(task *model.Task) []string {
	var config taskConfig
	_ = drivers.DecodeUnresolvedConfig(task.Config, &config)
	account, _ := supervisor.UserPolicy{}.Account(task.User)
	return config.environment(s.DeniedEnv, inheritedEnv(), account.Env)
}

// environment joins the layers of a task's environment, less the variables that its node or its own config denies.
func (c *taskConfig) environment(deniedByNode []string, layers ...[]string) []string {
	return without(process.MergeEnv(layers...), slices.Concat(deniedByNode, c.DeniedEnv))
}

// inheritedEnv returns what tasks get of this process's environment. systemd gives a service that runs as root no
// HOME, and git, pip and many others fail without one, so that is filled in.
func inheritedEnv() []string {
	var home []string
	if own, err := user.Current(); err == nil {
		home = []string{"HOME=" + own.HomeDir}
	}
	return without(process.MergeEnv(home, os.Environ()), []string{
		"NOMAD_*", "CARAVAN_*", "PLUGIN_*", "PWD", "OLDPWD",
		// What systemd tells a service, which a task would take to be about itself.
		"NOTIFY_SOCKET", "WATCHDOG_*", "LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES", "FDSTORE",
		"INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MAINPID", "MANAGERPID", "MEMORY_PRESSURE_*",
		"RUNTIME_DIRECTORY", "STATE_DIRECTORY", "CACHE_DIRECTORY", "LOGS_DIRECTORY", "CONFIGURATION_DIRECTORY",
		"CREDENTIALS_DIRECTORY",
		// The operator's credentials.
		"CONSUL_TOKEN", "CONSUL_HTTP_TOKEN*", "VAULT_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
		"AWS_SESSION_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS",
	})
}

// without drops the variables whose names match a pattern. It reuses env.
func without(env, patterns []string) []string {
	return slices.DeleteFunc(env, func(variable string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, process.EnvName(variable)) // checkPatterns has seen it
			return matched
		})
	})
}

func checkPatterns(setting string, patterns []string) error {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%s: %q is not a name, or a pattern such as \"AWS_*\"", setting, pattern)
		}
	}
	return nil
}
