package render

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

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
	return encodeEach(allocs, func(a Alloc) (json.RawMessage, error) {
		key := stubKey{a.ID, options}
		if known, _ := s.encoded.Get(key); known.of == a {
			return known.data, nil
		}
		data, err := a.encodeStub(options)
		if err == nil {
			s.encoded.Put(key, encodedStub{a, data})
		}
		return data, err
	})
}

// share is how many allocs are worth a goroutine of their own.
const share = 500

// encodeEach spreads a long list over the cores.
func encodeEach(allocs []Alloc, encode func(Alloc) (json.RawMessage, error)) ([]json.RawMessage, error) {
	encoded := make([]json.RawMessage, len(allocs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for first := 0; first < len(allocs); first += share {
		group.Go(func() (err error) {
			defer func() { // the server contains only its own goroutine's panics
				if fault := recover(); fault != nil {
					err = fmt.Errorf("cannot encode an alloc: %v", fault)
				}
			}()
			for i := first; i < min(first+share, len(allocs)) && err == nil; i++ {
				encoded[i], err = encode(allocs[i])
			}
			return err
		})
	}
	return encoded, group.Wait()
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
	for _, a := range allocs {
		if jobs[a.Spec] == nil {
			job, err := Version(a.Spec, passwords)
			if err != nil {
				return nil, err
			}
			if jobs[a.Spec], err = json.Marshal(job); err != nil {
				return nil, err
			}
		}
	}
	return encodeEach(allocs, func(a Alloc) (json.RawMessage, error) {
		rest, err := json.Marshal(a.Detail())
		if err != nil {
			return nil, err
		}
		return slices.Concat([]byte(`{"Job":`), jobs[a.Spec], []byte(","), rest[len("{"):]), nil
	})
}
