package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"time"

	"caravan/agent"
	"caravan/agent/steward"
	"caravan/cmd/agent/internal/screen"
	"caravan/jobspec"
	"caravan/model"
	"caravan/store"
)

// startTimeout is how long a throw-away cluster waits for a job before it shows what has become of it so far.
const startTimeout = 20 * time.Second

// readJobs reads job files before anything is started, so that a bad one costs nothing.
func readJobs(paths []string, warnings io.Writer) ([]*model.Job, error) {
	var jobs []*model.Job
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		file, err := jobspec.Parse(path, source, jobspec.Options{Environ: os.Environ()})
		if err != nil {
			return nil, err
		}
		job, problems, err := file.Compile(agent.DriverChecks())
		if err != nil {
			return nil, err
		}
		for _, problem := range problems {
			fmt.Fprintln(warnings, "Warning:", screen.Prose(problem.String()))
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// runJob submits a job, waits for its allocs to start, and prints where each one serves.
func runJob(ctx context.Context, out io.Writer, n *node, job *model.Job) error {
	patience, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	_ = n.Store().Until(patience, func(v *store.View) bool { return driversAreKnown(v, job) }, store.KindNode.Topic())
	receipt, err := n.Jobs().Do(ctx, steward.Request{Job: job.Key, Submit: &steward.Submit{Job: job}})
	if err != nil {
		return err
	}
	_ = n.Store().Until(patience, func(v *store.View) bool {
		evaluation := v.Evaluation(receipt.Eval)
		return evaluation != nil && evaluation.Done && !slices.ContainsFunc(v.Allocs(job.Key), starting)
	}, store.JobTopic(job.Key))

	var text string
	n.Store().Read(func(v *store.View) {
		allocs := slices.DeleteFunc(v.Allocs(job.Key), func(a *model.Alloc) bool { return !a.Listed() })
		slices.SortFunc(allocs, func(a, b *model.Alloc) int { return cmp.Or(cmp.Compare(a.Group, b.Group), a.Index-b.Index) })
		for _, a := range allocs {
			text += describe(a, v.Node(a.Node), n.Now())
		}
		for _, waiting := range v.Ledger(job.Key).Waiting {
			text += fmt.Sprintf("  %d of group %s cannot be placed: see `agent job why %s`\n", waiting.Count, waiting.Group, job.Key.ID)
		}
	})
	_, err = fmt.Fprintln(out, screen.Prose(fmt.Sprintf("Job %s is submitted.\n%s", job.Key, text)))
	return err
}

// driversAreKnown reports whether every node has found out if it has a job's drivers.
func driversAreKnown(v *store.View, job *model.Job) bool {
	for _, node := range v.Nodes() {
		for _, group := range job.Groups {
			for _, task := range group.Tasks {
				if _, known := node.Drivers[task.Driver]; !known {
					return false
				}
			}
		}
	}
	return true
}

// starting reports whether an alloc has yet to run, or to have its services pass their checks.
func starting(a *model.Alloc) bool {
	return a.Report == nil || a.Report.Live() && (a.Report.Status() == model.AllocPending ||
		slices.ContainsFunc(a.Report.Services, func(s model.ServiceInstance) bool { return !s.Healthy() }))
}

func describe(a *model.Alloc, node *model.NodeState, now time.Time) string {
	line := fmt.Sprintf("  %s is %s on %s", a.Name(), a.Status(node, now), node.Name)
	if a.Report != nil {
		for _, port := range a.Report.Grant.Ports {
			line += "  http://" + netip.AddrPortFrom(port.IP, uint16(port.Port)).String()
		}
	}
	return line + "\n"
}
