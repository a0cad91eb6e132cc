package alloc

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/google/uuid"

	"caravan/alloc/artifact"
	"caravan/alloc/taskenv"
	"caravan/drivers"
	"caravan/drivers/builtin"
	"caravan/model"
)

// AheadDir returns the folder in which artifacts wait for a slot's next alloc.
func (n *Node) AheadDir(slot model.Slot, digest model.Digest) string {
	return filepath.Join(n.config.AheadDir, uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%#v %x", slot, digest)).String())
}

// PrepareAhead does what a slot's next alloc needs that takes neither its predecessor's ports nor its data: it fetches
// its artifacts and pulls its images. With an error, it says whether trying again is unlikely to help.
func (n *Node) PrepareAhead(ctx context.Context, job *model.Job, slot model.Slot, progress func(string)) (final bool, err error) {
	group := job.Group(slot.Group)
	// A task that runs first, as root on the node, may build the image or serve the artifact that the others need.
	selfMade := slices.ContainsFunc(group.Tasks, func(t *model.Task) bool { return t.Hook == model.Prestart && builtin.Traits(t.Driver).RootOnNode })
	for _, task := range group.Tasks {
		final, err = n.prepareTaskAhead(ctx, job, slot, task, progress)
		if err != nil && (!selfMade || task.Hook == model.Prestart) {
			return final, fmt.Errorf("task %s: %w", task.Name, err)
		}
	}
	return false, ctx.Err()
}

func (n *Node) prepareTaskAhead(ctx context.Context, job *model.Job, slot model.Slot, task *model.Task, progress func(string)) (final bool, err error) {
	// The alloc does not exist yet. What reads the same for two imagined ones will read so for it too.
	env, other := n.imagine(job, slot, task, 1), n.imagine(job, slot, task, 2)
	dir := n.AheadDir(slot, job.Group(slot.Group).RunDigest)
	for _, written := range task.Artifacts {
		spec := expandArtifact(env, written)
		if isSecret(spec.Destination) || !reflect.DeepEqual(spec, expandArtifact(other, written)) {
			continue // A secret must not wait on the disk.
		}
		progress("Downloading " + artifact.Describe(spec.Source))
		if err := artifact.FetchAhead(ctx, spec, dir, n.config.Artifacts); err != nil {
			return !artifact.Retryable(err), err
		}
	}
	driver, prepares := n.config.Drivers[task.Driver].(drivers.Preparer)
	if !prepares || !n.config.Host.State().Drivers[task.Driver].Pulls {
		return false, nil
	}
	config := env.ExpandConfig(task.Config)
	err = driver.Prepare(ctx, drivers.TaskSpec{ID: drivers.TaskID{Alloc: model.NewID[model.AllocID](), Name: task.Name}, Config: config}, progress)
	// An image's name or a login may come from a template, which is rendered only for a real alloc.
	if slices.ContainsFunc(task.Templates, func(t model.Template) bool { return t.Env }) && strings.Contains(string(config), "${") {
		return false, nil
	}
	refusal, refused := errors.AsType[*drivers.StartError](err)
	return refused && !refusal.Retry, err
}

// imagine returns the environment of an alloc that a slot might get. Each number gives it another ID and other ports.
func (n *Node) imagine(job *model.Job, slot model.Slot, task *model.Task, number int) taskenv.Env {
	node, report := n.config.Host.State(), new(model.Report)
	for _, port := range job.Group(slot.Group).Network.Ports {
		report.Grant.Ports = append(report.Grant.Ports, model.PortBinding{
			Label: port.Label, Task: port.Task, IP: node.HostNetworks[model.DefaultHostNetwork], Port: max(port.Static, number), To: max(port.To, 0),
		})
	}
	placement := &model.Placement{ID: model.NewID[model.AllocID](), Job: slot.Job, Group: slot.Group, Index: slot.Index, Node: node.ID}
	a := &model.Alloc{Placement: placement, Spec: job, Report: report}
	return taskenv.New(taskenv.Scope{Alloc: a, Task: task, Node: node, AllocDir: n.Dir(a.ID).Path()})
}

func expandArtifact(env taskenv.Env, spec model.Artifact) model.Artifact {
	spec.Source, spec.Destination = env.Expand(spec.Source), env.ExpandPath(spec.Destination)
	spec.Options, spec.Headers = env.ExpandMap(spec.Options), env.ExpandMap(spec.Headers)
	return spec
}
