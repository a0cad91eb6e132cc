package template

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"caravan/internal/bubble"
	"caravan/internal/rig"
	"caravan/model"
)

func greeting() model.Template {
	return model.Template{Data: `A={{(nomadVar "nomad/jobs/shop").a}}`, Destination: "secrets/env", Env: true}
}

// keepUpToDate renders a set and keeps it up to date. It returns a function that counts the changes so far.
func keepUpToDate(c *cluster, set *Set) func() int {
	_, err := set.Render(c.tb.Context())
	c.must(err)
	changes, done := make(chan struct{}, 100), make(chan struct{})
	c.tb.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for {
			if _, err := set.Next(c.tb.Context(), nil); err != nil {
				return
			}
			changes <- struct{}{}
		}
	}()
	return func() int {
		synctest.Wait()
		return len(changes)
	}
}

func TestFirstRenderWaitsAndSaysForWhat(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newCluster(t)
		var told []string
		c.task.Waiting = func(waits []model.Wait) { told = append(told, strings.Join(convert(waits, model.Wait.String), "; ")) }
		set := c.set(greeting(), model.Template{Data: `[[ key "app/port" | parseInt ]]{{}}`, Destination: "local/port", LeftDelim: "[[", RightDelim: "]]"})
		done := make(chan []model.Template)
		go func() {
			written, _ := set.Render(t.Context())
			done <- written
		}()
		for _, put := range [][]string{{"consul/app", "other=1"}, {"consul/app", "port=80"}, {"nomad/jobs/shop", "a=1"}} {
			synctest.Wait()
			c.put(put[0], put[1])
		}
		if written := <-done; len(written) != 2 || set.Env()["A"] != "1" {
			t.Errorf("wrote %v, with the environment %v", written, set.Env())
		}
		want := []string{"key app/port (item port of variable consul/app); variable nomad/jobs/shop", "variable nomad/jobs/shop", ""}
		if !slices.Equal(told, want) {
			t.Errorf("told %q, want %q", told, want)
		}
		c.expectFile("local/port", "80{{}}")
	})
}

func TestStopEndsAWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := newCluster(t)
	c.task.Waiting = func([]model.Wait) { cancel() }
	if _, err := c.set(greeting()).Render(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyChangesThatMatterAreReported(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.put("nomad/jobs/shop", "a=1")
		set := c.set(greeting(), model.Template{Data: `{{len (service "web")}} {{ls "app"}} {{timestamp}}`, Destination: "local/web"})
		changes := keepUpToDate(c, set)
		before := c.lookups
		for i, step := range []struct {
			do   func()
			want int
		}{
			{func() { c.put("nomad/jobs/other", "a=1"); c.register("db", 1, model.CheckPassing) }, 0},
			{func() { c.register("web", 1, model.CheckFailing); c.put("consul/apple", "a=1") }, 0},
			{func() { c.put("nomad/jobs/shop", "a=1", "unused=2") }, 0},
			{func() { c.put("nomad/jobs/shop") }, 0},
			{func() { c.put("nomad/jobs/shop", "a=2") }, 1},
			{func() { c.register("web", 2, model.CheckPassing) }, 2},
			{func() { c.put("consul/app", "a=1") }, 3},
		} {
			time.Sleep(time.Minute)
			step.do()
			if got := changes(); got != step.want || i < 2 && c.lookups != before {
				t.Fatalf("step %d: %d changes and %d lookups, want %d changes", i, got, c.lookups-before, step.want)
			}
		}
		if got := set.Env()["A"]; got != "2" {
			t.Errorf("A is %q", got)
		}
	})
}

func TestWait(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.put("nomad/jobs/shop", "a=0")
		spec := greeting()
		spec.WaitMin, spec.WaitMax = 3*time.Second, 5*time.Second
		keepUpToDate(c, c.set(spec))
		for _, step := range []struct {
			value   string
			seconds time.Duration
			want    string
		}{{"1", 2, "0"}, {"2", 2, "0"}, {"3", 1, "3"}, {"4", 3, "4"}} {
			c.put("nomad/jobs/shop", "a="+step.value)
			time.Sleep(step.seconds * time.Second)
			synctest.Wait()
			c.expectFile("secrets/env", "A="+step.want)
		}
	})
}

func TestAgentRestartReportsAChangeOnceOrNotAtAll(t *testing.T) {
	c := newCluster(t)
	once := model.Template{Data: `B={{(nomadVar "nomad/jobs/shop").a}}`, Destination: "local/once", Env: true, Once: true}
	c.put("nomad/jobs/shop", "a=1")
	_, err := c.set(greeting(), once).Render(t.Context())
	c.must(err)
	for i, step := range []struct {
		items   []string
		changed int
		a       string
	}{{[]string{"a=1"}, 0, "1"}, {[]string{"a=2"}, 1, "2"}, {[]string{"a=2"}, 0, "2"}, {nil, 0, "2"}} {
		c.put("nomad/jobs/shop", step.items...)
		set := c.set(greeting(), once)
		changed, err := set.Resume(t.Context(), nil)
		if env := set.Env(); err != nil || len(changed) != step.changed || env["A"] != step.a || env["B"] != "1" || !set.Live() {
			t.Errorf("step %d: changed %v, %v, with the environment %v", i, changed, err, env)
		}
	}
}

func TestAgentRestartDisturbsNoTaskWhoseValuesAreTheSame(t *testing.T) {
	for name, meddle := range map[string]func(path string) error{
		"left":    func(string) error { return nil },
		"edited":  func(path string) error { return os.WriteFile(path, []byte("A=1\nEDITED=1"), 0o600) },
		"removed": os.Remove,
	} {
		c := newCluster(t)
		c.put("nomad/jobs/shop", "a=1")
		c.put("consul/app", "port=80")
		c.register("web", 1, model.CheckPassing)
		specs := []model.Template{
			{Data: "{{sprig_uuidv4}}", Destination: "local/password"},
			{Data: greeting().Data + "\nB={{sprig_uuidv4}}{{len (service `web`)}}{{key `app/port`}}", Destination: "local/env", Env: true},
		}
		_, err := c.set(specs...).Render(t.Context())
		c.must(errors.Join(err, meddle(c.path("local/password")), meddle(c.path("local/env"))))
		for i, change := range []func(){
			func() { c.put("consul/app", "port=81") },
			func() { c.register("web", 2, model.CheckPassing) },
			func() { c.put("nomad/jobs/shop", "a=1", "b=2") },
		} {
			set := c.set(specs...)
			if changed, err := set.Resume(t.Context(), nil); err != nil || len(changed) > 0 || set.Env()["A"] != "1" {
				t.Errorf("%s, step %d: changed %v, %v, with the environment %v", name, i, changed, err, set.Env())
			}
			change()
			if changed, err := c.set(specs...).Resume(t.Context(), nil); err != nil || len(changed) != 1 || !changed[0].Env {
				t.Errorf("%s, step %d: after a change, changed %v, %v", name, i, changed, err)
			}
		}
	}
}

func TestASourceThatTheTaskRemovedMattersOnlyIfThereAreValuesToFollow(t *testing.T) {
	for text, fails := range map[string]bool{`{{env "NOMAD_TASK_NAME"}}`: false, `{{keyExists "a"}}`: true} {
		c := newCluster(t)
		c.must(os.WriteFile(c.path("local/in"), []byte(text), 0o600))
		spec := model.Template{Source: "local/in", Destination: "local/out"}
		_, err := c.set(spec).Render(t.Context())
		c.must(errors.Join(err, os.Remove(c.path("local/in"))))
		if changed, err := c.set(spec).Resume(t.Context(), nil); len(changed) > 0 || (err != nil) != fails {
			t.Errorf("%s: changed %v, %v", text, changed, err)
		}
	}
}

func TestAFileThatATemplateReadsIsFollowed(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.must(os.WriteFile(c.path("local/in"), []byte("1"), 0o600))
	spec := model.Template{Data: `<{{file "local/in"}}>`, Destination: "local/out"}
	set := c.set(spec)
	_, err := set.Render(t.Context())
	c.must(errors.Join(err, os.Remove(c.path("local/in"))))
	if changed, err := c.set(spec).Resume(t.Context(), nil); err != nil || len(changed) > 0 {
		t.Errorf("with the file gone, changed %v, %v", changed, err)
	}
	c.must(os.WriteFile(c.path("local/in"), []byte("2"), 0o600))
	_, err = set.Next(t.Context(), nil)
	c.must(err)
	c.expectFile("local/out", "<2>")
}

func TestTemplatesThatCannotChangeHoldNoSubscription(t *testing.T) {
	c := newCluster(t)
	c.put("nomad/jobs/shop", "a=1")
	c.must(os.WriteFile(c.path("local/source"), []byte(`{{env "NOMAD_TASK_NAME"}}`), 0o600))
	once := greeting()
	once.Once = true
	set := c.set(once, model.Template{Source: "local/source", Destination: "local/run", Perms: 0o750})
	_, err := set.Render(t.Context())
	c.must(err)
	c.expectFile("local/run", "t")
	if info, _ := os.Stat(c.path("local/run")); info.Mode() != 0o750 || set.Live() || len(c.watchers) > 0 {
		t.Errorf("the mode is %v, and the subscriptions are %v", info.Mode(), c.watchers)
	}
}

// On a sticky disk, each version of a job finds the file of the one before.
func TestOwnerAndModeAreAppliedThoughTheTextIsTheSame(t *testing.T) {
	rig.NeedRoot(t)
	c := newCluster(t)
	for _, step := range []struct {
		user, uid, gid *int
		perms          fs.FileMode
		want           string
	}{
		{user: new(1001), uid: new(0), want: "0:1001 644"},
		{user: new(1001), uid: new(7), want: "7:1001 644"},
		{user: new(1001), uid: new(7), gid: new(8), want: "7:8 644"},
		{user: new(1001), uid: new(7), gid: new(8), perms: 0o600, want: "7:8 600"},
		{user: new(1002), perms: 0o600, want: "1002:1002 600"},
		{perms: 0o600, want: "0:0 600"},
	} {
		c.task.UID, c.task.GID = step.user, step.user
		_, err := c.set(model.Template{Data: "x", Destination: "local/out", UID: step.uid, GID: step.gid, Perms: step.perms}).Render(t.Context())
		var stat syscall.Stat_t
		c.must(errors.Join(err, syscall.Stat(c.path("local/out"), &stat)))
		if got := fmt.Sprintf("%d:%d %o", stat.Uid, stat.Gid, stat.Mode&0o7777); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
}

func TestBadSettings(t *testing.T) {
	c := newCluster(t)
	c.put("nomad/jobs/shop", `a="hunter2`)
	for want, spec := range map[string]model.Template{
		"line 1 of the output":       greeting(),
		`no entry for key "b"`:       {Data: `{{(nomadVar "nomad/jobs/shop").b}}`, Destination: "local/out", ErrMissingKey: true},
		"read its source":            {Source: "local/none", Destination: "local/out"},
		"outside the task's folder":  {Data: "x", Destination: "local/../../../out"},
		"special file is in the way": {Data: "x", Destination: "local"},
	} {
		_, err := c.set(spec).Render(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnEnvTemplateMayBeSavedByAnyEditor(t *testing.T) {
	const plain = "A={{env `NOMAD_TASK_NAME`}}\nB=\"b\"\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00"
	for _, source := range []string{plain, "\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), utf16, "A=t\nB=\xe4"} {
		c := newCluster(t)
		c.must(os.WriteFile(c.path("local/in"), []byte(source), 0o600))
		set := c.set(model.Template{Source: "local/in", Destination: "local/out", Env: true})
		_, err := set.Render(t.Context())
		if isLatin1 := strings.HasSuffix(source, "\xe4"); isLatin1 {
			if err == nil || !strings.Contains(err.Error(), "local/in:2: this line is not UTF-8") {
				t.Errorf("for Latin-1, got %v", err)
			}
		} else if env := set.Env(); err != nil || !maps.Equal(env, map[string]string{"A": "t", "B": "b"}) {
			t.Errorf("%q defines %q, %v", source, env, err)
		}
	}
}
