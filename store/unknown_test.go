package store

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"caravan/model"
)

// These are a job as a later release might have it, with a field added at each level.
type (
	laterJob struct {
		Key        model.JobKey
		Revision   model.RevisionID
		Stopped    bool
		SubmitTime time.Time
		Meta       map[string]string
		Groups     []*laterGroup
		Periodic   *laterPeriodic
		Added      map[string]time.Time
	}
	laterGroup struct {
		Name        string
		Count       int
		Constraints []laterConstraint
		Tasks       []*laterTask
		Added       []byte
	}
	laterTask struct {
		Name, User string
		Added      *float64
	}
	laterConstraint struct {
		Left  string
		Added int
	}
	laterPeriodic struct {
		Enabled bool
		Added   string
	}
)

func newLaterJob() *laterJob {
	job := &laterJob{
		Key: model.JobKey{Namespace: "default", ID: "web"}, Revision: "first", SubmitTime: time.Unix(1e9, 1),
		Meta: map[string]string{"a": "1", "b": "2"}, Periodic: &laterPeriodic{Added: "p"},
		Added: map[string]time.Time{"at": time.Unix(2e9, 2)},
	}
	for i, name := range []string{"x", "y", "z"} {
		job.Groups = append(job.Groups, &laterGroup{
			Name: name, Added: []byte(name), Tasks: []*laterTask{{Name: "t", Added: new(float64(i))}},
			Constraints: []laterConstraint{{"one", i}, {"two", -i}},
		})
	}
	return job
}

func expectJob(t fataler, c Codec, want *laterJob, data []byte) {
	got := new(laterJob)
	must(t, c.Decode(data, got))
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatal(diff)
	}
}

func TestAnOlderNodeKeepsUnknownFieldsThroughItsEdits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, want := skewed(t, 0), newLaterJob()
		dot, key := Dot{1, 1}, Key{KindVersion, "first"}
		must(t, s.ApplyPush(&Push{Through: dot, Records: []Record{{Key: key, Birth: dot, Dot: dot, Data: s.codec.Encode(want)}}}))
		for range rapid.IntRange(1, 6).Draw(t, "edits") {
			job := *s.values[key].(*model.Job)
			job.Groups = slices.Clone(job.Groups)
			at := rapid.IntRange(0, len(job.Groups)-1).Draw(t, "group")
			group, later := new(*job.Groups[at]), want.Groups[at]
			job.Groups[at] = group
			switch rapid.IntRange(0, 7).Draw(t, "edit") {
			case 0:
				job.Revision += "+"
				job.Stopped, want.Stopped, want.Revision = true, true, job.Revision
			case 1:
				group.Count++
				later.Count++
			case 2:
				slices.Reverse(job.Groups)
				slices.Reverse(want.Groups)
			case 3:
				group.Tasks, later.Tasks[0].User = []*model.Task{{Name: "t", User: "nobody"}}, "nobody"
			case 4:
				// The item that takes another's place must not take its unknown fields.
				group.Constraints = append(slices.Clone(group.Constraints[1:]), model.Constraint{Left: "new"})
				later.Constraints = append(later.Constraints[1:], laterConstraint{Left: "new"})
			case 5:
				job.Meta, want.Meta = map[string]string{"b": "3"}, map[string]string{"b": "3"}
			case 6:
				job.Periodic, want.Periodic = nil, nil
			}
			s.Write(func(tx *Tx) { tx.Put(&job) })
			key = keyOf(&job)
			expectJob(t, s.codec, want, s.replica.records[key].Data)
		}
	})
}

func TestAValueThatIsMadeAfreshKeepsTheUnknownFieldsOfItsRecord(t *testing.T) {
	type laterNamespace struct{ Name, Description, Added string }
	s, dot, key := skewed(t, 0), Dot{1, 1}, Key{KindNamespace, "team"}
	data := s.codec.Encode(laterNamespace{"team", "old", "kept"})
	must(t, s.ApplyPush(&Push{Through: dot, Records: []Record{{Key: key, Birth: dot, Dot: dot, Data: data}}}))
	s.Write(func(tx *Tx) { tx.Put(&model.Namespace{Name: "team", Description: "new"}) })
	var got laterNamespace
	must(t, s.codec.Decode(s.replica.records[key].Data, &got))
	if got != (laterNamespace{"team", "new", "kept"}) {
		t.Errorf("it is stored as %+v", got)
	}
}

func TestAJobThatIsForwardedKeepsItsUnknownFields(t *testing.T) {
	type message[Job any] struct {
		Submit *struct{ Job *Job }
		Saved  []*Job
		Absent *Job
	}
	c, want := NewCodec(), newLaterJob()
	var older message[model.Job]
	must(t, c.Decode(c.Encode(message[laterJob]{Submit: &struct{ Job *laterJob }{want}, Saved: []*laterJob{nil, want}}), &older))
	older.Submit.Job.Stopped, older.Saved[1].Stopped, want.Stopped = true, true, true

	var later message[laterJob]
	must(t, c.Decode(c.Encode(older), &later))
	expectJob(t, c, want, c.Encode(later.Submit.Job))
	expectJob(t, c, want, c.Encode(later.Saved[1]))
	if later.Absent != nil || later.Saved[0] != nil {
		t.Errorf("what was nil is not: %+v", later)
	}
}

func TestAScaledVersionKeepsTheUnknownFieldsOfItsBase(t *testing.T) {
	s, want, base := skewed(t, 0), newLaterJob(), new(model.Job)
	must(t, s.codec.Decode(s.codec.Encode(want), base))
	scaled := scaledVersion(base, 7)
	scaled.Groups = append(scaled.Groups, base.Groups[1:]...)
	s.Write(func(tx *Tx) {
		tx.PutJob(base, true)
		tx.PutJob(scaled, true)
	})
	want.Revision, want.Groups[0].Count = scaled.Revision, 7
	expectJob(t, s.codec, want, s.codec.Encode(Get(s, func(v *View) *model.Job { return v.Job(base.Key) })))
}

func TestEveryStoredTypeBeginsWithItsStamp(t *testing.T) {
	for kind := range kindCount {
		if value := blank(kind); value != nil && !holdsValue(reflect.ValueOf(value), func(Value) bool { return true }) {
			t.Errorf("a %T would lose its unknown fields", value)
		}
	}
}
