package store

import (
	"cmp"
	"time"

	"caravan/catalog"
	"caravan/model"
)

// View is the state, indexed for reading. Lists come in no particular order unless they say so.
type View struct {
	now      func() time.Time
	index    model.Index
	kinds    [kindCount]model.Index
	watchers map[Topic]map[*watcher]bool

	jobs        map[model.JobKey]*jobEntry
	allocs      map[model.AllocID]*allocEntry
	nodes       map[model.NodeID]*nodeEntry
	deployments map[model.DeploymentID]*model.Deployment
	evaluations map[model.EvalID]*model.Evaluation
	receipts    map[model.EvalID]*model.Receipt
	dispatched  map[dispatchKey][]*model.Job // one, or one for each side of a partition
	catalog     *catalog.Catalog
	variables   map[model.VariableKey]*model.Variable
	shares      map[model.JobKey]map[string]*model.Share // by prefix
	tokens      map[[32]byte]*model.Token
	revocations map[model.TokenID]*model.Revocation
	namespaces  map[string]*model.Namespace
	scheduler   *model.SchedulerConfig
	problems    problemRecords
}

// Records by different writers arrive in any order, so each entry gathers whichever of its parts have come.
type (
	jobEntry struct {
		index       model.Index
		head        *head
		current     *model.Job // nil unless both the head and the version that it names are here
		stewardship *model.Stewardship
		ledger      *model.Ledger
		versions    map[model.RevisionID]*model.Job
		counts      map[model.RevisionID]*model.Job // as stored; complete, they are among the versions
		ticks       map[Key]*model.Tick
		allocs      map[model.AllocID]*allocEntry
		deployments map[model.DeploymentID]*model.Deployment
		evaluations map[model.EvalID]*model.Evaluation
		children    map[model.JobKey]*jobEntry
	}
	allocEntry struct {
		placement *model.Placement
		report    *model.Report
		heard     time.Time
		joined    *model.Alloc // nil unless the placement and its version are here
		counted   *model.Grant // as it is in its node's usage
	}
	nodeEntry struct {
		state  *model.NodeState // its Node is nil until that record has come
		allocs map[model.AllocID]*allocEntry
	}
)

func newView(now func() time.Time) *View {
	v := &View{
		now:        now,
		dispatched: map[dispatchKey][]*model.Job{},
		watchers:   map[Topic]map[*watcher]bool{},
	}
	v.catalog = catalog.New(v.Node)
	return v
}

// change replaces one value. Either may be nil.
func (v *View) change(change Change) {
	v.index = max(v.index+1, change.Index)
	if counts := as[model.Job](cmp.Or(change.New, change.Old)); change.Kind == KindCounts && counts != nil {
		change = v.changeCounts(counts, change)
		defer v.prune(counts.Key)
	}
	old, value := change.Old, change.New
	subject := cmp.Or(value, old)
	if subject == nil {
		return
	}
	switch s := subject.(type) {
	case *head, *model.Job, *model.Stewardship, *model.Ledger, *model.Tick, *model.Deployment, *model.Evaluation:
		change.Job = v.changeJob(subject, value)
		if change.Kind == KindJob {
			change.Old, change.New = nil, nil
		}
	case *model.Placement:
		change.Job, change.Node, change.Alloc = s.Job, s.Node, s.ID
		v.changeAlloc(change)
	case *model.Report:
		change.Job, change.Node, change.Alloc = s.Job, s.Node, s.Alloc
		v.changeAlloc(change)
	case *model.Node, *model.NodeControl, *model.NodeHealth, *model.Member:
		change.Node = v.changeNode(subject, value)
	case *model.Receipt:
		assign(&v.receipts, s.Request, as[model.Receipt](value))
	case *model.Preparation:
		change.Job, change.Node = s.Slot.Job, s.Node
		v.node(s.Node).edit(func(state *model.NodeState) {
			state.Preparations = replaced(state.Preparations, as[model.Preparation](value), func(p *model.Preparation) bool {
				return p.Slot == s.Slot && p.RunDigest == s.RunDigest
			})
		})
	case *model.Copy, *model.DataOrder:
		change.Node = v.changeData(subject, value)
	case *model.Variable:
		assign(&v.variables, s.Key, as[model.Variable](value))
	case *model.Share:
		v.changeShare(s, value)
	case *model.Token:
		if replaced := as[model.Token](old); replaced != nil {
			delete(v.tokens, replaced.Hash)
		}
		assign(&v.tokens, s.Hash, as[model.Token](value))
	case *model.Revocation:
		assign(&v.revocations, s.Token, as[model.Revocation](value))
	case *model.Acknowledgement, *model.LostWrite, *model.Receiver, *model.Alert, *model.DeliveryFailure:
		v.problems.change(subject, value)
	case *model.SchedulerConfig:
		v.scheduler = as[model.SchedulerConfig](value)
	case *model.Namespace:
		assign(&v.namespaces, s.Name, as[model.Namespace](value))
	}
	v.notify(change)
	if base := as[model.Job](subject); base != nil && base.Base == "" && (old == nil || value == nil) {
		v.changeBase(base)
	}
	v.prune(change.Job)
}

// as returns a value as its type, or nil if there is no value.
func as[T any](value Value) *T {
	typed, _ := any(value).(*T)
	return typed
}

// assign sets a map's entry, making the map if need be, or deletes the entry if the value is nil.
func assign[K comparable, V any](m *map[K]*V, key K, value *V) {
	switch {
	case value == nil:
		delete(*m, key)
	case *m == nil:
		*m = map[K]*V{key: value}
	default:
		(*m)[key] = value
	}
}

// values lists a map's values.
func values[K comparable, V any](m map[K]*V) []*V {
	list := make([]*V, 0, len(m))
	for _, value := range m {
		list = append(list, value)
	}
	return list
}

// Receipt returns the receipt of a request, or nil.
func (v *View) Receipt(request model.EvalID) *model.Receipt { return v.receipts[request] }

// Receipts lists the receipts of the latest requests.
func (v *View) Receipts() []*model.Receipt { return values(v.receipts) }

// Variable returns a variable, or nil.
func (v *View) Variable(key model.VariableKey) *model.Variable { return v.variables[key] }

// Variables lists the variables of all namespaces.
func (v *View) Variables() []*model.Variable { return values(v.variables) }

// Namespace returns a namespace that has been described, or nil. Jobs may also use one that has not.
func (v *View) Namespace(name string) *model.Namespace { return v.namespaces[name] }

// Namespaces lists the namespaces that have been described.
func (v *View) Namespaces() []*model.Namespace { return values(v.namespaces) }
