package jobspec_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/jobspec"
)

// TestNoFieldIsSilentlyIgnored changes each field of the API's job in turn, and requires that the compiled job,
// the warnings or the errors change too. A field that a new version of the API adds fails it until handled.
func TestNoFieldIsSilentlyIgnored(t *testing.T) {
	batch := parts{job: `type = "batch"|periodic { crons = ["@daily"] }|parameterized {}`}
	w := fieldWalk{t: t, noticed: map[string]bool{}}
	for _, w.job = range []*api.Job{shop(t), parse(t, batch.source(), jobspec.Options{}).Job} {
		w.baseline = w.outcome()
		w.visitStruct(reflect.ValueOf(w.job).Elem())
	}
	exempt := []string{
		// Readings that come along with an exported job, and are not settings.
		"Job.Status", "Job.StatusDescription", "Job.Stable", "Job.Version", "Job.SubmitTime", "Job.NomadTokenID",
		"Job.CreateIndex", "Job.ModifyIndex", "Job.JobModifyIndex", "ScalingPolicy.ID", "ScalingPolicy.Namespace",
		"ScalingPolicy.Target", "ScalingPolicy.CreateIndex", "ScalingPolicy.ModifyIndex",
		// Text for people, which is served when the job is read back.
		"Job.UI", "JobUIConfig.Description", "JobUIConfig.Links", "JobUILink.Label", "JobUILink.URL", "ServiceCheck.Notes",
		// What holds anyway: every index stays with the volume that it has written to.
		"VolumeRequest.Sticky",
		// A copy of the volume's key, and a field that neither HCL nor JSON can set.
		"VolumeRequest.Name", "VolumeRequest.ExtraKeysHCL",
	}
	for field, noticed := range w.noticed {
		if noticed == slices.Contains(exempt, field) {
			t.Errorf("%s: noticed is %v, and so is exempt", field, noticed)
		}
	}
}

type fieldWalk struct {
	t        *testing.T
	job      *api.Job
	baseline string
	noticed  map[string]bool // by type and field
}

// outcome leaves out the Source and the Digest, which cover even a field that nothing acts on.
func (w *fieldWalk) outcome() string {
	job, warnings, err := jobspec.Compile(w.job, drivers())
	if job != nil {
		job.Source = nil
		clear(job.Digest[:])
	}
	return fmt.Sprint(toJSON(w.t, job), warnings, err)
}

func (w *fieldWalk) visitStruct(v reflect.Value) (anyNoticed bool) {
	for field, value := range v.Fields() {
		name := v.Type().Name() + "." + field.Name
		noticed := w.visit(value)
		w.noticed[name] = w.noticed[name] || noticed
		anyNoticed = anyNoticed || noticed
	}
	return anyNoticed
}

func (w *fieldWalk) visit(v reflect.Value) (noticed bool) {
	if blocks := blocksIn(v); len(blocks) > 0 {
		return w.visitStruct(blocks[0])
	}
	original := reflect.ValueOf(v.Interface())
	defer v.Set(original)
	for _, sample := range samples(v.Type()) {
		v.Set(sample)
		if w.outcome() != w.baseline {
			return true // for a block that the job lacks: it is refused or warned of as a whole
		}
	}
	return len(blocksIn(v)) > 0 && w.visit(v)
}

func blocksIn(v reflect.Value) (blocks []reflect.Value) {
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Struct:
		return []reflect.Value{v}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			blocks = append(blocks, blocksIn(element)...)
		}
	default:
	}
	return blocks
}

// samples returns values of a type, of which at least one differs from any default.
func samples(t reflect.Type) (values []reflect.Value) {
	switch t.Kind() {
	case reflect.Struct:
		return []reflect.Value{reflect.Zero(t)}
	case reflect.Bool:
		return []reflect.Value{reflect.ValueOf(true), reflect.ValueOf(false)}
	case reflect.String, reflect.Interface:
		return []reflect.Value{reflect.ValueOf("sample").Convert(t)}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		for _, element := range samples(t.Elem()) {
			values = append(values, holding(t, element))
		}
		return values
	default:
		return []reflect.Value{reflect.ValueOf(7).Convert(t)}
	}
}

func holding(t reflect.Type, element reflect.Value) reflect.Value {
	switch t.Kind() {
	case reflect.Slice:
		return reflect.Append(reflect.Zero(t), element)
	case reflect.Map:
		m := reflect.MakeMap(t)
		m.SetMapIndex(reflect.ValueOf("sample"), element)
		return m
	default:
		pointer := reflect.New(t.Elem())
		pointer.Elem().Set(element)
		return pointer
	}
}
