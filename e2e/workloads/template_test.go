package workloads_test

import (
	"fmt"
	"strings"
	"testing"

	"caravan/e2e/harness"
)

// wordOf is a template that reads a job's own variable.
func wordOf(job string) string {
	return fmt.Sprintf(`{{ with nomadVar "nomad/jobs/%s" }}{{ .word }}{{ end }}`, job)
}

func (s *site) setWord(job, word string) {
	s.Run("var", "put", "-force", "nomad/jobs/"+job, "word="+word)
}

func TestChangeModes(t *testing.T) {
	t.Parallel()
	s := plainSite(t, 2).start()
	say := func(what string) string { return "echo " + what + " $(cat local/word) >> $OUT/$NOMAD_TASK_NAME" }
	modes := job{name: "modes", group: pinnedTo("n2")}
	for mode, settings := range map[string]string{
		"noop": "", "restart": "", "signal": `change_signal = "SIGHUP"`,
		"script": block("change_script", `command = "/bin/sh"`, fmt.Sprintf(`args = ["-c", %q]`, say("script"))),
	} {
		modes.tasks = append(modes.tasks, task{
			name: mode, script: "trap '" + say("signal") + "' HUP; " + say("start") + "; " + idle,
			more: template("local/word", wordOf("modes"), fmt.Sprintf("change_mode = %q", mode), settings),
		})
	}
	id := s.launch(modes, "pending")
	s.awaitSaying([]string{"alloc", "status", id}, "Missing", "nomad/jobs/modes")

	heard := map[string][]string{"noop": {"start one"}, "restart": {"start one"}, "signal": {"start one"}, "script": {"start one"}}
	expect := func(word string) {
		t.Helper()
		s.awaitSaying([]string{"alloc", "fs", id, "noop/local/word"}, word)
		for mode, lines := range heard {
			s.awaitLines(mode, lines...)
		}
	}
	changed := func(word string) {
		t.Helper()
		for mode, reaction := range map[string]string{"restart": "start", "signal": "signal", "script": "script"} {
			heard[mode] = append(heard[mode], reaction+" "+word)
		}
		expect(word)
	}
	s.setWord("modes", "one")
	expect("one")
	s.setWord("modes", "two")
	changed("two")

	// Anything that a restart of the agent caused would show among the lines before those of the next change.
	host := s.cluster.Node("n2")
	s.awaitSaying([]string{"alloc", "status", id}, "Ran the template's script")
	host.Stop()
	host.Start()
	host.Run("alloc", "exec", "-task", "noop", id, "true")
	host.Kill()
	s.setWord("modes", "three")
	host.Start()
	changed("three")
	s.setWord("modes", "four")
	changed("four")
}

func TestSecretsStayOutOfSight(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	s := plainSite(t, 1).start()
	s.setWord("vault", secret)
	id := s.launch(job{name: "vault", tasks: []task{{
		script: "ln -s ../secrets/env local/link; ln -s ../secrets local/folder; echo $WORD > $OUT/seen; " + idle,
		more:   template("secrets/env", "WORD="+wordOf("vault"), "env = true"),
	}}}, "running")
	s.awaitLines("seen", secret)

	shown := s.Run("alloc", "status", "-json", id) + s.Run("job", "inspect", "vault") + s.Log()
	for _, path := range []string{"main/secrets", "main/secrets/env", "main/local/../secrets/env", "main/local/link", "main/local/folder/env"} {
		result := s.Try("alloc", "fs", id, path)
		s.must(harness.Equal(fmt.Sprint(path, " ends with ", result.Code), path+" ends with 1"))
		shown += result.String()
	}
	if strings.Contains(shown, secret) {
		t.Errorf("the secret shows in:\n%s", shown)
	}
}
