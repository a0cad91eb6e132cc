package scale

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
)

func taskFeatures() []feature {
	return []feature{
		{"drain-allocs", 30, 2, func(t *trial) { t.drain(1, t.size) }},
		{"drain-jobs", 30, 2, func(t *trial) { t.drain(t.size, 1) }},
		{"template-reads", 200, 1, func(t *trial) {
			harness.Must(t.b, t.putVariables())
			t.render(1, 1, `{{ range nomadVarListSafe "consul" }}{{ with nomadVar .Path }}{{ .key }}{{ end }}{{ end }}`)
		}},
		{"template-files", 50, 1, func(t *trial) { t.render(1, t.size, "") }},
		{"template-allocs", 30, 1, func(t *trial) { t.render(t.size, 1, "") }},
		// Here the work itself grows a hundredfold: ten times the templates each read ten times the instances.
		{"template-peers", 30, 1, func(t *trial) {
			t.render(t.size, 1, `{{ range nomadService 3 (env "NOMAD_ALLOC_ID") "web" }}{{ .Address }}{{ end }}`)
		}},
		{"logs-lines", 50_000, 2, func(t *trial) { t.follow(1, t.size, 40) }},
		{"logs-one-line", 2_000_000, 2, func(t *trial) { t.follow(1, 1, t.size) }},
		{"logs-allocs", 10, 2, func(t *trial) { t.follow(t.size, 100, 40) }},
		{"exec-bytes", 1_000_000, 2, func(t *trial) { t.exec(1, t.size) }},
		{"exec-sessions", 10, 2, func(t *trial) { t.exec(t.size, 100) }},
	}
}

// start runs a job's allocs, on the last node so that requests are relayed if there are two.
func (t *trial) start(job *nomad.Job) []*nomad.Allocation {
	t.b.Helper()
	job.Constrain(nomad.NewConstraint("${node.unique.name}", "=", t.cluster.Nodes[len(t.cluster.Nodes)-1].Name))
	harness.Must(t.b, t.api.register(job))
	t.api.await(*job.ID, *job.TaskGroups[0].Count, 0)
	stubs, err := t.node.Allocs(*job.ID)
	harness.Must(t.b, err)
	var allocs []*nomad.Allocation
	for _, stub := range stubs {
		allocs = append(allocs, &nomad.Allocation{ID: stub.ID, NodeID: stub.NodeID})
	}
	return allocs
}

// drain moves all allocs from one node to the other, and back.
func (t *trial) drain(jobs, count int) {
	there, back := t.cluster.Nodes[0].ID(), t.cluster.Nodes[1].ID()
	t.node.Run("node", "eligibility", "-disable", back)
	inParallel(t.b, jobs, func(i int) error {
		job := newJob(fmt.Sprint("web-", i), nomad.JobTypeService, harness.Idle, count)
		job.TaskGroups[0].Migrate = &nomad.MigrateStrategy{MaxParallel: new(5), MinHealthyTime: new(time.Millisecond)}
		return t.api.register(job)
	})
	for i := range jobs {
		t.api.await(fmt.Sprint("web-", i), count, 0)
	}
	t.node.Run("node", "eligibility", "-enable", back)
	t.once("cli", t.command("node", "drain", "-enable", "-yes", there))
	t.node.Run("node", "eligibility", "-enable", there)
	t.once("api", func() error {
		_, err := t.api.Nodes().UpdateDrain(back, &nomad.DrainSpec{Deadline: time.Hour}, false, nil)
		for wait := new(nomad.QueryOptions); err == nil; {
			node, meta, err := t.api.Nodes().Info(back, wait)
			if err != nil || node.DrainStrategy == nil {
				return err
			}
			wait.WaitIndex = meta.LastIndex
		}
		return err
	})
}

// render starts allocs with templates, and changes a variable that all of them end with.
func (t *trial) render(allocs, files int, text string) {
	job := newJob("web", nomad.JobTypeService, harness.Idle, allocs)
	group := job.TaskGroups[0]
	group.Services = []*nomad.Service{{Name: "web", Provider: "nomad"}}
	for i := range files {
		group.Tasks[0].Templates = append(group.Tasks[0].Templates, &nomad.Template{
			EmbeddedTmpl: new(text + `{{ with nomadVar "nomad/jobs/web" }}{{ .word }}{{ end }}`),
			DestPath:     new("local/" + strconv.Itoa(i)), ChangeMode: new("noop"),
		})
	}
	say := func(word string) error { return t.putVariable("nomad/jobs/web", nomad.VariableItems{"word": word}) }
	harness.Must(t.b, say("first"))
	var running []*nomad.Allocation
	t.once("start-api", func() error {
		running = t.start(job)
		return nil
	})
	rendered := func(word string) error {
		for _, a := range running {
			if err := harness.Poll(patience, func() error {
				var content strings.Builder
				err := t.api.copy(&content, fmt.Sprintf("/v1/client/fs/cat/%s?path=t/local/%d", a.ID, files-1))
				return cmp.Or(err, harness.Contains(content.String(), word))
			}); err != nil {
				return err
			}
		}
		return nil
	}
	t.once("change-api", func() error { return cmp.Or(say("second"), rendered("second")) })
	t.once("change-cli", func() error {
		return cmp.Or(t.command("var", "put", "-force", "nomad/jobs/web", "word=third")(), rendered("third"))
	})
}

// follow has allocs write lines of a width, and follows their logs from the start to the last of them.
func (t *trial) follow(allocs, lines, width int) {
	const script = `head -c %d /dev/zero | tr '\0' x | fold -b -w %d; printf '\n%c\n'; ` + harness.Idle
	job := newJob("chatty", nomad.JobTypeService, fmt.Sprintf(script, lines*width, width, lastWord), allocs)
	job.TaskGroups[0].Tasks[0].LogConfig = &nomad.LogConfig{MaxFiles: new(500), MaxFileSizeMB: new(1)}
	job.TaskGroups[0].EphemeralDisk.SizeMB = new(600)
	running := t.start(job)
	fromAPI := func() error {
		inParallel(t.b, allocs, func(i int) error {
			err := t.api.copy(&logReader{1}, "/v1/client/fs/logs/"+running[i].ID+"?task=t&type=stdout&follow=true&plain=true")
			return unlessRead(err)
		})
		return nil
	}
	t.repeat("api", fromAPI)
	t.repeat("tail-cli", t.command("alloc", "logs", "-stdout", "-n", strconv.Itoa(lines), running[0].ID))
	t.repeat("cli", func() error {
		cmd := t.node.Command("job", "logs", "-f", "-stdout", "-c", strconv.Itoa(2*lines*width), "chatty")
		output, err := cmd.StdoutPipe()
		if err = cmp.Or(err, cmd.Start()); err != nil {
			return err
		}
		defer cmd.Wait()         //nolint:errcheck // It was killed.
		defer cmd.Process.Kill() //nolint:errcheck // It would follow for ever.
		_, err = io.Copy(&logReader{allocs}, output)
		return unlessRead(err)
	})
}

// lastWord ends each log.
const lastWord = '!'

// logReader discards logs, and fails with errRead once a number of them have ended.
type logReader struct{ logs int }

var errRead = errors.New("the logs have been read")

func (r *logReader) Write(text []byte) (int, error) {
	r.logs -= bytes.Count(text, []byte{lastWord})
	if r.logs == 0 {
		return len(text), errRead
	}
	return len(text), nil
}

func unlessRead(err error) error {
	if errors.Is(err, errRead) {
		return nil
	}
	return cmp.Or(err, io.ErrUnexpectedEOF)
}

// exec sends bytes through cat, in a number of sessions at once.
func (t *trial) exec(sessions, size int) {
	a := t.start(newJob("web", nomad.JobTypeService, harness.Idle, 1))[0]
	input := strings.Repeat("x", size)
	each := func(session func() (output string, err error)) func() error {
		return func() error {
			inParallel(t.b, sessions, func(int) error {
				output, err := session()
				return cmp.Or(err, harness.Equal(len(output), size))
			})
			return nil
		}
	}
	t.once("cli", each(func() (string, error) {
		cmd := t.node.Command("alloc", "exec", "-t=false", a.ID, "cat")
		cmd.Stdin = strings.NewReader(input)
		result := t.node.Exec(cmd)
		return result.Stdout, result.Err()
	}))
	api, err := nomad.NewClient(&nomad.Config{Address: "unix://" + t.node.Path("agent.sock")})
	harness.Must(t.b, err)
	t.once("api", each(func() (string, error) {
		var output bytes.Buffer
		_, err := api.Allocations().Exec(t.b.Context(), a, "t", false, []string{"cat"}, strings.NewReader(input), &output, io.Discard, nil, nil)
		return output.String(), err
	}))
}
