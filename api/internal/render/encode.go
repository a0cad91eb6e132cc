package render

import (
	"encoding/json"
	"slices"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/memo"
	"caravan/api/wire"
	"caravan/model"
)

// StubOptions says which of its optional parts a stub has.
type StubOptions struct{ Resources, TaskStates bool }

// Stubs encodes allocs for lists. Most allocs are the same from one list to the next, so it keeps their JSON
// for a while. The zero value is ready.
type Stubs struct {
	encoded memo.Table[stubKey, encodedStub]
}

type (
	stubKey struct {
		id      model.AllocID
		options StubOptions
	}
	encodedStub struct {
		of   Alloc
		data json.RawMessage
	}
)

// Encode returns the JSON of each alloc, which the caller must not change.
func (s *Stubs) Encode(allocs []Alloc, options StubOptions) ([]json.RawMessage, error) {
	encoded := make([]json.RawMessage, len(allocs))
	for i, a := range allocs {
		key := stubKey{a.ID, options}
		known, _ := s.encoded.Get(key)
		if known.of != a {
			data, err := a.encodeStub(options)
			if err != nil {
				return nil, err
			}
			known = encodedStub{a, data}
			s.encoded.Put(key, known)
		}
		encoded[i] = known.data
	}
	return encoded, nil
}

func (a Alloc) encodeStub(options StubOptions) (json.RawMessage, error) {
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

// EncodeWithJobs returns the JSON of whole allocs. Each version of a job is encoded once, however many run it.
func EncodeWithJobs(allocs []Alloc, passwords bool) ([]json.RawMessage, error) {
	jobs := map[*model.Job][]byte{}
	encoded := make([]json.RawMessage, len(allocs))
	for i, a := range allocs {
		if jobs[a.Spec] == nil {
			job, err := Version(a.Spec, passwords)
			if err != nil {
				return nil, err
			}
			if jobs[a.Spec], err = json.Marshal(job); err != nil {
				return nil, err
			}
		}
		rest, err := json.Marshal(a.Detail())
		if err != nil {
			return nil, err
		}
		encoded[i] = slices.Concat([]byte(`{"Job":`), jobs[a.Spec], []byte(","), rest[len("{"):])
	}
	return encoded, nil
}
