package events

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/api/internal/access"
	"caravan/model"
)

const everything = "*"

// topicToken is Nomad's name for the topic of tokens, which its client does not declare.
const topicToken nomad.Topic = "ACLToken"

// verbs returns every topic, and what a subscriber must be allowed in order to follow it.
func verbs() map[nomad.Topic]access.Verb {
	return map[nomad.Topic]access.Verb{
		nomad.TopicJob: access.ReadJobs, nomad.TopicAllocation: access.ReadJobs,
		nomad.TopicDeployment: access.ReadJobs, nomad.TopicEvaluation: access.ReadJobs,
		nomad.TopicService: access.ReadServices,
		nomad.TopicNode:    access.ReadCluster, nomad.TopicNodePool: access.ReadCluster,
		topicToken: access.ManageTokens,

		// Caravan has none of these things, so nothing ever happens to them. A client that names one among
		// other topics must still get those.
		"Operator": access.ReadCluster, "CSIVolume": access.ReadCluster, "CSIPlugin": access.ReadCluster,
		"ACLPolicy": access.ManageTokens, "ACLRole": access.ManageTokens,
		"ACLAuthMethod": access.ManageTokens, "ACLBindingRule": access.ManageTokens,
	}
}

// Interest is what a subscriber wants of each topic, and may have.
type Interest struct {
	caller    access.Caller
	namespace string
	topics    map[nomad.Topic]topicFilter
}

// topicFilter is the keys that a subscriber wants of one topic, and what it must be allowed in order to get them.
type topicFilter struct {
	verb access.Verb
	keys []string
}

// ParseInterest reads values of the form TOPIC or TOPIC:KEY, where either may be *. None at all means everything.
// A topic that is named must be open to the caller, and * stands for those that are.
func ParseInterest(values []string, caller access.Caller, namespace string) (Interest, error) {
	if len(values) == 0 {
		values = []string{everything}
	}
	interest, known := Interest{caller, namespace, map[nomad.Topic]topicFilter{}}, verbs()
	for _, value := range values {
		name, key, _ := strings.Cut(value, ":")
		if name != everything && known[nomad.Topic(name)] == 0 {
			return Interest{}, model.Invalid.Errorf("there is no event topic %q; use one of %s", name, slices.Sorted(maps.Keys(known)))
		}
		for topic, verb := range known {
			refusal := caller.Authorize(verb, access.Cluster)
			if verb.InNamespace() {
				refusal = caller.Authorize(verb, namespace)
			}
			if name == string(topic) && refusal != nil {
				return Interest{}, refusal
			}
			if (name == string(topic) || name == everything) && refusal == nil {
				interest.topics[topic] = topicFilter{verb, append(interest.topics[topic].keys, cmp.Or(key, everything))}
			}
		}
	}
	return interest, nil
}

func (i Interest) has(topic nomad.Topic) bool { return len(i.topics[topic].keys) > 0 }

// covers reports whether the subscriber follows a topic, and for one that has namespaces, whether in this one.
func (i Interest) covers(topic nomad.Topic, namespace string) bool {
	verb := i.topics[topic].verb
	asked := i.namespace == namespace || i.namespace == access.AllNamespaces
	return i.has(topic) && (!verb.InNamespace() || asked && i.caller.May(verb, namespace))
}

func (i Interest) wants(e *Event) bool {
	return slices.ContainsFunc(i.topics[e.Topic].keys, func(key string) bool {
		return key == everything || key == e.Key || slices.Contains(e.FilterKeys, key)
	})
}
