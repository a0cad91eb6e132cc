package jobspec

import (
	"cmp"
	"reflect"

	"github.com/hashicorp/nomad/api"
)

// blockSize is what a block counts for in a job's size, beside its text. It is about what the block's defaults
// come to, so that a job of very many empty blocks is found too large before they are filled in.
const blockSize = 200

// checkSize reports a job that is too large, in any of its forms, and says whether it fits.
//
// The size of the file does not bound the job's. What a job says once, each of its groups may inherit: a constraint
// of 3 MB in a job of 1,000 groups is small while the groups share it, and is 3 GB once the job is stored.
func checkSize[Job any](job *Job, at place) (fits bool) {
	m := meter{left: MaxFileSize}
	m.add(reflect.ValueOf(job))
	if m.left < 0 {
		at.errorf("", "the job is larger than %d KiB, counting %d bytes for each block; split it, or fetch large "+
			"content with an artifact", MaxFileSize>>10, blockSize)
	}
	return m.left >= 0
}

// checkNameSizes reports a name that is too long, and says whether there is none. It comes before the defaults,
// since a service's default name is a copy of those of its job, group and task.
func checkNameSizes(job *api.Job, at place) (fit bool) {
	fit = nameFits(at, "name", valueOf(cmp.Or(job.Name, job.ID)))
	for _, group := range job.TaskGroups {
		here := at.named("group", valueOf(group.Name))
		fit = nameFits(here, "", valueOf(group.Name)) && fit
		for _, task := range group.Tasks {
			fit = nameFits(here.named("task", task.Name), "", task.Name) && fit
		}
	}
	return fit
}

// meter adds up the size of a value, counting what is shared each time. It stops once nothing is left.
type meter struct{ left int }

func (m *meter) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		m.left -= v.Len()
	case reflect.Pointer, reflect.Interface:
		m.add(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			m.add(v.Field(i))
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			m.left -= v.Len()
			return
		}
		for i := 0; i < v.Len() && m.left >= 0; i++ {
			m.addElement(v.Index(i))
		}
	case reflect.Map:
		for entry := v.MapRange(); m.left >= 0 && entry.Next(); {
			m.add(entry.Key())
			m.addElement(entry.Value())
		}
	default:
	}
}

func (m *meter) addElement(v reflect.Value) {
	m.left--
	if reflect.Indirect(v).Kind() == reflect.Struct {
		m.left -= blockSize
	}
	m.add(v)
}
