package sim

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/agent"
	"caravan/agent/steward"
	"caravan/model"
	"caravan/scheduler"
	"caravan/store"
)

// Lines for the jobs of a workload.
const (
	NeverReplace  = `disconnect { replace = false }`
	DynamicPort   = "network {\n port \"p\" {}\n}"
	StaticPort    = "network {\n port \"p\" { static = 8080 }\n}"
	Parameterized = `parameterized { meta_required = ["order"] }`
	withPreStop   = "meta { caravan_pre_stop = \"leave\" }\naction \"leave\" { command = \"leave\" }"
	withCanary    = "update {\n min_healthy_time = \"1s\"\n canary = 1\n auto_promote = true\n}"
)

// Every returns the line for a job that is launched every so many seconds.
func Every(seconds int) string {
	return fmt.Sprintf(`periodic { crons = ["*/%d * * * * * *"] }`, seconds)
}

// After returns the line for a job that waits for another.
func After(job string) string { return fmt.Sprintf("meta { caravan_after = %q }", job) }

// AtMost returns the line for a job of which only so much runs at once.
func AtMost(limit int) string { return fmt.Sprintf("meta { caravan_max_running = %d }", limit) }

// inventJobs picks the story's jobs, and submits most of them.
func (s *story) inventJobs() {
	// A third of it is still a whole millisecond. A task that is given less runs for ever.
	short := func() time.Duration { return s.between(3*time.Millisecond, 3*time.Second) }
	kinds := []Job{
		{Name: "web", Count: 2 + s.IntN(3), InGroup: pick(s.dice, "", DynamicPort, StaticPort)},
		{Name: "shop", Count: 2 + s.IntN(3), InTask: ReadsSecret},
		{Name: "canary", Count: 2, InGroup: withCanary},
		{Name: "single", InGroup: pick(s.dice, "", "", StaticPort)},
		{Name: "single", InGroup: DynamicPort},
		{Name: "db", Count: 1 + s.IntN(2), Storage: pick(s.dice, StickyDisk, StickyDisk, LocalVolume)},
		{Name: "db", Storage: pick(s.dice, StickyDisk, MadeVolume, MadeVolume)},
		{Name: "nas", Storage: SharedVolume},
		{Name: "pinned", InGroup: NeverReplace},
		{Name: "batch", Type: model.Batch, Count: 1 + s.IntN(3), RunsFor: short()},
		{Name: "system", Type: model.System},
		{Name: "sweep", Type: model.SysBatch, RunsFor: short()},
		{Name: "cron", Type: model.Batch, RunsFor: short(), InJob: Every(5)},
		{Name: "queue", Type: model.Batch, RunsFor: short(), InJob: Parameterized},
		{Name: "queue", Type: model.Batch, RunsFor: short() / 3, InJob: Parameterized + "\n" + AtMost(1+s.IntN(2))},
		{Name: "batch", Type: model.Batch, Count: 3, RunsFor: short() / 3, InJob: AtMost(1 + s.IntN(2))},
	}
	if n := pick(s.dice, s.cast...); s.oneIn(2) {
		s.send(func() error { return n.LetPreempt(model.System, model.SysBatch, model.Service, model.Batch) })
	}
	for i := range 2 + s.IntN(4) {
		job := pick(s.dice, kinds...)
		job.Name += strconv.Itoa(i)
		job.MemoryMB = pick(s.dice, 100, 100, 200)
		job.Priority = pick(s.dice, 0, 0, 20, 80)
		job.Lingers = pick(s.dice, 0, 0, 300*time.Millisecond, time.Minute)
		if s.oneIn(4) {
			job.InTask += "\n" + withPreStop
		}
		isBatch := func(other Job) bool { return other.Type == model.Batch && !other.launches() }
		if at := slices.IndexFunc(s.jobs, isBatch); at >= 0 && job.InJob == "" && job.Storage == "" && s.oneIn(2) {
			job.InJob = After(s.jobs[at].Name)
		}
		s.jobs = append(s.jobs, job)
		if job.Storage == MadeVolume {
			s.Must(pick(s.dice, s.cast...).CreateVolume(job.Name))
		}
		if n := pick(s.dice, s.cast...); !s.oneIn(4) {
			s.send(func() error { return n.Submit(job) })
		}
	}
}

// send makes a request without waiting for it. Under faults any may fail, and the checks judge those that do not.
func (s *story) send(request func() error) {
	s.clients.Go(func() { _ = request() })
}

// request has some node change something. In a partition the two sides thus make edits that conflict.
func (s *story) request() {
	s.serial++
	n, job, serial := pick(s.dice, s.cast...), &s.jobs[s.IntN(len(s.jobs))], s.serial
	name, path, count := job.Name, pick(s.dice, "a", "b", "once/"+strconv.Itoa(serial)), 2+s.IntN(4)
	switch roll := s.IntN(20); {
	case roll < 3 && job.Storage != "":
		request := scheduler.MoveRequest{To: pick(s.dice, "", pick(s.dice, s.cast...).ID)}
		if s.oneIn(8) {
			request = scheduler.MoveRequest{WithoutData: true}
		}
		s.send(func() error { return n.Move(name, request) })
	case roll < 5 && strings.Contains(job.InTask, ReadsSecret):
		s.send(func() error { return n.SetVariable(SecretPath, "v"+strconv.Itoa(serial)) })
	case roll < 2:
		s.send(func() error { return n.SetVariable(path, "v"+strconv.Itoa(serial)) })
	case roll < 3:
		for i, rival := range []*Node{n, pick(s.dice, s.cast...)} {
			s.send(func() error {
				_, _, err := rival.CheckAndSet(path, fmt.Sprintf("v%d.%d", serial, i))
				return err
			})
		}
	case roll < 4:
		s.send(func() error { return n.SetVariable(path, "") })
	case roll < 6:
		s.send(func() error { return n.StopJob(name) })
	case roll < 7 && !job.launches():
		s.send(func() error { return n.Purge(name) })
	case roll < 9:
		s.send(func() error { return n.stopAlloc(name, serial) })
	case roll < 10:
		s.send(func() error { s.failTask(name, serial); return nil })
	case roll < 11 && !job.launches():
		s.send(n.collect)
		s.send(pick(s.dice, s.cast...).CollectFiles)
	case roll < 14 && job.Count > 1:
		s.send(func() error { return n.Scale(name, count) })
	case roll < 18 && strings.Contains(job.InJob, Parameterized):
		s.send(func() error { return n.Dispatch(name, strconv.Itoa(serial)) })
	default:
		if !job.Type.Finishes() && roll%2 == 0 {
			job.Edition++
		}
		version := *job
		s.send(func() error { return n.Submit(version) })
	}
}

func (s *story) failTask(job string, choice int) {
	// A system job that has failed is tried again only after 30 s.
	if tasks := s.Running(job); len(tasks) > 0 && !tasks[0].offer.job.Type.PerNode() {
		tasks[choice%len(tasks)].Fail()
	}
}

func (n *Node) stopAlloc(job string, choice int) error {
	tasks := n.world.Running(job)
	if len(tasks) == 0 {
		return nil
	}
	p := tasks[choice%len(tasks)]
	return n.Do("stop "+p.String()+" of", p.Job.ID, steward.Request{StopAlloc: &steward.StopAlloc{Alloc: p.Alloc}})
}

// collect has all records deleted that may be, whatever their age.
func (n *Node) collect() error {
	return n.ask("collect garbage", func(ctx context.Context, a *agent.Agent) error { return a.Jobs().Collect(ctx) })
}

// endSchedules sees that each periodic job has taken up its ticks again, stops it, and lets its launches finish.
func (s *story) endSchedules() {
	s.mu.Lock()
	n := s.up()[0]
	s.mu.Unlock()
	for _, job := range Read(n, (*store.View).Jobs) {
		if job.Periodic == nil || job.Stopped {
			continue
		}
		converged := time.Now()
		// A schedule that was set going by a wrong clock is looked at again within a minute.
		s.Await(70*time.Second, "a tick of "+job.Key.ID, func() bool {
			children := Read(n, func(v *store.View) []*model.Job { return v.Children(job.Key) })
			// A node that has never met those that it is to join has no roster, and so no majority.
			return s.clocksMisled || len(Read(n, (*store.View).Roster)) == 0 || slices.ContainsFunc(children, func(child *model.Job) bool { return !child.SubmitTime.Before(converged) })
		})
		s.Must(n.StopJob(job.Key.ID))
		// Launches pile up in a full cluster, which may then have room for only one at a time.
		waiting := Read(n, func(v *store.View) []*model.Job {
			return filter(v.Children(job.Key), func(child *model.Job) bool { return len(v.Ledger(child.Key).Waiting) > 0 })
		})
		time.Sleep(time.Duration(len(waiting)*programOf(job).RunsMS) * time.Millisecond)
	}
	s.Converge()
}
