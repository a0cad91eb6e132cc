package workloads_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
	"caravan/internal/lab"
	"caravan/internal/rig"
)

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// BenchmarkSubmitToRunning takes turns with `docker run -d`, so that both meet the same load. It times the request
// that submits a job, up to the blocking query that shows its container running.
func BenchmarkSubmitToRunning(b *testing.B) {
	docker := rig.NeedProgram(b, "docker")
	s := dockerSite(b, 1, "").start()
	var parsed nomad.JobRegisterRequest
	s.must(json.Unmarshal([]byte(s.RunJob(job{tasks: []task{{image: busybox, script: idle}}, name: "app"}.String(), "-output")), &parsed))
	jobs := s.API().Jobs()

	var ours, theirs []time.Duration
	for b.Loop() {
		began := time.Now()
		_, _, err := jobs.Register(parsed.Job, nil)
		s.must(err)
		for query := new(nomad.QueryOptions); ; {
			allocs, meta, err := jobs.Allocations("app", false, query)
			s.must(err)
			query.WaitIndex = meta.LastIndex
			if len(harness.Allocs(allocs).With("running")) > 0 {
				break
			}
		}
		ours = append(ours, time.Since(began))
		s.Run("job", "stop", "app")
		s.awaitContainers(0)

		began = time.Now()
		s.output(s.engine.Command(docker, "--host", s.engine.Endpoint, "run", "-d", "--name", "yardstick", busybox, "sh", "-c", idle))
		theirs = append(theirs, time.Since(began))
		s.must(s.engine.Client.ContainerRemove(b.Context(), "yardstick", container.RemoveOptions{Force: true}))
	}
	b.ReportMetric(float64(median(ours)), "ns/op")
	b.ReportMetric(float64(median(ours))/float64(median(theirs)), "x-docker-run")
}

// BenchmarkIdleContainers measures what containers that say nothing add to the agent and its plugins. It compares a
// few with many, so that what the first start costs is left out. Each iteration is a second of idling at each size.
func BenchmarkIdleContainers(b *testing.B) {
	const few, many, settling = 20, 120, 10 * time.Second
	s := dockerSite(b, 1, "").start()
	own := slices.DeleteFunc(s.cluster.Processes(), func(p lab.Process) bool { return p.Link("exe") != harness.Binary(b) })
	measure := func(count int, idling func()) (memory int, cpu time.Duration) {
		for running := few; running <= count; running += few {
			s.RunJob(job{
				name: fmt.Sprint("idle-", running), group: fmt.Sprintf("count = %d\nupdate { min_healthy_time = \"1s\" }", few),
				tasks: []task{{image: busybox, script: idle}},
			}.String())
		}
		time.Sleep(settling)
		cpu = cpuTime(own)
		idling()
		return privateKB(own), cpuTime(own) - cpu
	}
	fewMemory, fewCPU := measure(few, func() {
		for b.Loop() {
			time.Sleep(time.Second)
		}
	})
	manyMemory, manyCPU := measure(many, func() { time.Sleep(time.Duration(b.N) * time.Second) })
	b.ReportMetric(float64(manyMemory-fewMemory)/(many-few), "KB/container")
	b.ReportMetric(float64(fewCPU.Microseconds())/float64(b.N), "few-cpu-µs/s")
	b.ReportMetric(float64(manyCPU.Microseconds())/float64(b.N), "many-cpu-µs/s")
}

// privateKB returns the resident memory of some processes, without the program's file, which they share.
func privateKB(processes []lab.Process) (total int) {
	for _, p := range processes {
		_, rest, _ := strings.Cut(p.Read("status"), "RssAnon:")
		size, _ := strconv.Atoi(strings.Fields(rest)[0])
		total += size
	}
	return total
}

func cpuTime(processes []lab.Process) (total time.Duration) {
	for _, p := range processes {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID))
		for _, thread := range threads {
			ran, _, _ := strings.Cut(p.Read("task/"+thread.Name()+"/schedstat"), " ")
			nanoseconds, _ := strconv.ParseInt(ran, 10, 64)
			total += time.Duration(nanoseconds)
		}
	}
	return total
}

// BenchmarkVariableToFile times a write of a variable on one node, up to the rendered file's change on another.
func BenchmarkVariableToFile(b *testing.B) {
	s := plainSite(b, 3).start()
	s.setWord("app", "first")
	id := s.launch(job{name: "app", group: pinnedTo("n3"), tasks: []task{{
		script: "echo $NOMAD_TASK_DIR > $OUT/folder; " + idle, more: template("local/word", wordOf("app"), `change_mode = "noop"`),
	}}}, "running")
	s.until("the folder of "+id, func() error { return harness.Equal(len(s.cluster.Lines("folder")), 1) })
	folder := s.cluster.Lines("folder")[0]

	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	s.must(err)
	renames := os.NewFile(uintptr(fd), "inotify")
	defer renames.Close()
	_, err = unix.InotifyAddWatch(fd, folder, unix.IN_MOVED_TO)
	s.must(err)

	var times []time.Duration
	for variables := s.API().Variables(); b.Loop(); {
		word, began := strconv.Itoa(len(times)), time.Now()
		_, _, err := variables.Update(&nomad.Variable{Path: "nomad/jobs/app", Items: nomad.VariableItems{"word": word}}, nil)
		s.must(err)
		s.must(renames.SetReadDeadline(began.Add(harness.Patience)))
		_, err = renames.Read(make([]byte, 4096))
		s.must(err)
		times = append(times, time.Since(began))
		text, err := os.ReadFile(filepath.Join(folder, "word"))
		s.must(err)
		s.must(harness.Equal(string(text), word))
	}
	b.ReportMetric(float64(median(times)), "ns/op")
	b.ReportMetric(slices.Max(times).Seconds()*1000, "worst-ms")
}
