package metrics

import (
	"slices"

	"caravan/api/internal/overview"
	"caravan/model"
)

func (s *Set) problems(o *overview.Overview) {
	counts := map[string]int{}
	for _, p := range o.Open() {
		counts[p.Severity()]++
		s.gauge("caravan_problem", "Present for each problem of the cluster that nobody has acknowledged.").add(1,
			"code", string(p.Code), "severity", p.Severity(), "subject", p.Subject.Name, "problem", string(p.ID),
			"namespace", p.Subject.Namespace, "job", p.Subject.Job)
	}
	for _, severity := range []string{"critical", "warning"} {
		s.gauge("caravan_problems", "The cluster's problems that nobody has acknowledged.").add(float64(counts[severity]), "severity", severity)
	}
}

// allocHealth reads the reports of the node's live allocs, so a task counts while it is between two restarts too.
func (s *Set) allocHealth(o *overview.Overview) {
	for _, a := range o.Allocs {
		if a.Report == nil || !a.Report.Live() {
			continue
		}
		labels := func(more ...string) []string {
			return append([]string{"namespace", a.Job.Namespace, "job", a.Job.ID, "task_group", a.Group, "alloc_id", string(a.ID)}, more...)
		}
		for i := range a.Report.Tasks {
			task := &a.Report.Tasks[i]
			s.gauge("nomad_client_allocs_restart", "A task's restarts in its alloc.").add(float64(task.Restarts), labels("task", task.Name)...)
			s.gauge("nomad_client_allocs_oom_killed", "How often a task was killed for memory in its alloc.").
				add(float64(task.OOMKills), labels("task", task.Name)...)
		}
		// Two checks may have all their names in common, and Prometheus refuses a scrape that has one series twice.
		var names [][3]string
		passing := map[[3]string]bool{}
		for _, service := range a.Report.Services {
			for _, check := range service.Checks {
				name, passes := [3]string{service.Task, service.Name, check.Name}, check.Status == model.CheckPassing || check.Status == model.CheckWarning
				if !slices.Contains(names, name) {
					names, passing[name] = append(names, name), true
				}
				passing[name] = passing[name] && passes
			}
		}
		for _, name := range names {
			s.gauge("caravan_check_passing", "Whether a check passes, or only warns.").
				add(oneIf(passing[name]), labels("task", name[0], "service", name[1], "check", name[2])...)
		}
	}
}
