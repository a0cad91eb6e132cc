package render

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/memo"
	"caravan/api/wire"
	"caravan/model"
)

// StubOptions says which of its optional parts a stub has.
type StubOptions struct{ Resources, TaskStates bool }

// Encoder writes the JSON of allocs and jobs, and keeps some of it for a while. That makes a list cheap, since most
// allocs are the same from one to the next. It also lets all readers of a large job share one copy of it, however
// slowly they read. The zero value is ready.
type Encoder struct {
	stubs memo.Table[stubKey, encodedStub]
	jobs  memo.Table[jobKey, []byte]
	// encodingJob keeps readers who come together from each decoding the same job.
	encodingJob sync.Mutex
}

type (
	stubKey struct {
		id      model.AllocID
		options StubOptions
	}
	encodedStub struct {
		of   Alloc
		data []byte
	}
	jobKey struct {
		version   *model.Job
		passwords bool
	}
)

// WriteStub writes an alloc as lists show it.
func (e *Encoder) WriteStub(w io.Writer, a Alloc, options StubOptions) (err error) {
	key := stubKey{a.ID, options}
	known, _ := e.stubs.Get(key)
	if known.of != a {
		known.of = a
		known.data, err = a.encodeStub(options)
		if err != nil {
			return err
		}
		e.stubs.PutLarge(key, known, len(known.data))
	}
	_, err = w.Write(known.data)
	return err
}

func (a Alloc) encodeStub(options StubOptions) ([]byte, error) {
	stub := struct {
		*nomad.AllocationListStub
		wire.AllocExtras

		TaskStates map[string]leanTaskState
	}{AllocationListStub: a.Stub(options.TaskStates), AllocExtras: a.extras()}
	stub.TaskStates = lean(stub.AllocationListStub.TaskStates)
	if options.Resources {
		stub.AllocatedResources = a.allocated()
	}
	return json.Marshal(&stub)
}

// Detail is a whole alloc as it is sent, but for its job.
type Detail struct {
	*nomad.Allocation
	wire.AllocExtras

	TaskStates map[string]leanTaskState
	Job        struct{} `json:",omitzero"` // hides the embedded one
}

// Detail returns the whole alloc as it is sent, but for its job.
func (a Alloc) Detail() *Detail {
	full := a.Full()
	return &Detail{Allocation: full, AllocExtras: a.extras(), TaskStates: lean(full.TaskStates)}
}

// WriteAlloc writes a whole alloc, with its job.
func (e *Encoder) WriteAlloc(w io.Writer, a Alloc, passwords bool) error {
	detail, err := json.Marshal(a.Detail())
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, `%s,"Job":`, detail[:len(detail)-len("}")]); err != nil {
		return err
	}
	if err := e.WriteJob(w, Earlier(a.Spec), passwords); err != nil {
		return err
	}
	_, err = io.WriteString(w, "}")
	return err
}

// WriteJob writes what [JobVersion.Full] returns.
func (e *Encoder) WriteJob(w io.Writer, version JobVersion, passwords bool) error {
	fixed, err := e.fixedPart(version.Job, passwords)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, `{"Status":%q,"ModifyIndex":%d,`, version.Status, version.Modified); err != nil {
		return err
	}
	_, err = w.Write(fixed[len("{"):])
	return err
}

// fixedPart returns the JSON of a job without the fields that are derived from its allocs.
func (e *Encoder) fixedPart(job *model.Job, passwords bool) ([]byte, error) {
	e.encodingJob.Lock()
	defer e.encodingJob.Unlock()
	key := jobKey{job, passwords}
	if data, known := e.jobs.Get(key); known {
		return data, nil
	}
	full, err := Earlier(job).Full(passwords)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(struct {
		*nomad.Job

		Status, ModifyIndex struct{} `json:",omitzero"` // hide the embedded ones
	}{Job: full})
	if err == nil {
		e.jobs.PutLarge(key, data, len(data))
	}
	return data, err
}
