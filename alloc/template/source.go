package template

import (
	"sync"
	"time"

	"caravan/model"
)

// Source is the cluster's state as templates read it. No method blocks, and lists may come in any order.
type Source interface {
	// Variable returns the variable, or nil if there is none.
	Variable(key model.VariableKey) *model.Variable
	// Variables returns the variables whose paths start with prefix.
	Variables(namespace, prefix string) []*model.Variable
	// SharedWith returns the prefixes of the variables that are shared with a job.
	SharedWith(job model.JobKey) []string
	// Endpoints returns the catalog's entries for a service, of both providers, healthy or not.
	Endpoints(namespace, service string) []model.Endpoint
	// Catalog returns those of every service.
	Catalog(namespace string) []model.Endpoint
	// Nodes returns the nodes that are not unreachable.
	Nodes() []*model.Node
	// Watch calls changed, which does not block, after each change to the topic, until stop is called.
	// Embed a Hub to supply it.
	Watch(topic Topic, changed func()) (stop func())
}

// Topic is something that a template has read.
type Topic struct {
	kind            topicKind
	namespace, name string
}

type topicKind uint8

const (
	oneVariable topicKind = iota
	variablePrefix
	oneService
	allServices
	allNodes
	oneFile
	oneSecret
	allTokens
)

// Say that each of a group's n allocs has a template that lists the group's service. As the group starts, the list
// changes n times, each change wakes n templates, and each of those reads n entries. So a list with more than
// maxUnthrottled readers is throttled: after one notice, the next waits for pausePerReader times their number.
const (
	maxUnthrottled = 8
	pausePerReader = 2 * time.Millisecond
)

// Hub passes news of a change to the templates that read what changed, at no cost to the others.
// Its zero value is ready for use, from any goroutine.
type Hub struct {
	mu       sync.Mutex
	watchers map[Topic]map[*func()]struct{}
	missed   map[Topic]bool // has the topics that are throttled, and whether each has changed meanwhile
}

// Watch implements the method of Source.
func (h *Hub) Watch(topic Topic, changed func()) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[Topic]map[*func()]struct{}{}
	}
	if h.watchers[topic] == nil {
		h.watchers[topic] = map[*func()]struct{}{}
	}
	h.watchers[topic][&changed] = struct{}{}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watchers[topic], &changed)
		if len(h.watchers[topic]) == 0 {
			delete(h.watchers, topic)
		}
	}
}

// VariableChanged is called once a write or deletion of a variable can be read from the Source.
func (h *Hub) VariableChanged(key model.VariableKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notify(Topic{oneVariable, key.Namespace, key.Path})
	for end := range len(key.Path) + 1 {
		h.notify(Topic{variablePrefix, key.Namespace, key.Path[:end]})
	}
}

// SharesChanged is called once a change to a namespace's shares can be read from the Source.
func (h *Hub) SharesChanged(namespace string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for topic := range h.watchers {
		if topic.namespace == namespace && (topic.kind == oneVariable || topic.kind == variablePrefix) {
			h.notify(topic)
		}
	}
}

// ServiceChanged is called once a change to a service's endpoints, or to their health, can be read from the
// Source. A needless call costs a lookup, and renders nothing.
func (h *Hub) ServiceChanged(namespace, service string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notify(Topic{oneService, namespace, service})
	h.notify(Topic{allServices, namespace, ""})
}

// NodesChanged is called once a change to the list of nodes can be read from the Source.
func (h *Hub) NodesChanged() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notify(Topic{kind: allNodes})
}

func (h *Hub) notify(topic Topic) {
	if _, throttled := h.missed[topic]; throttled {
		h.missed[topic] = true
		return
	}
	for changed := range h.watchers[topic] {
		(*changed)()
	}
	if count := len(h.watchers[topic]); count > maxUnthrottled && topic.kind != oneVariable {
		h.throttle(topic, time.Duration(count)*pausePerReader)
	}
}

// throttle holds back the news of a topic for a while.
func (h *Hub) throttle(topic Topic, pause time.Duration) {
	if h.missed == nil {
		h.missed = map[Topic]bool{}
	}
	h.missed[topic] = false
	time.AfterFunc(pause, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		missed := h.missed[topic]
		delete(h.missed, topic)
		if missed {
			h.notify(topic)
		}
	})
}
