package events

import (
	"cmp"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"caravan/model"
)

const everything = "*"

// Interest is the keys that a subscriber wants of each topic.
type Interest map[nomad.Topic][]string

// ParseInterest reads values of the form TOPIC or TOPIC:KEY, where either may be *. None at all means everything.
func ParseInterest(values []string) (Interest, error) {
	topics := []nomad.Topic{
		nomad.TopicJob, nomad.TopicAllocation, nomad.TopicDeployment, nomad.TopicEvaluation, nomad.TopicNode, nomad.TopicService,
	}
	if len(values) == 0 {
		values = []string{everything}
	}
	interest := Interest{}
	for _, value := range values {
		name, key, _ := strings.Cut(value, ":")
		if name != everything && !slices.Contains(topics, nomad.Topic(name)) {
			return nil, model.Invalid.Errorf("Caravan has no event topic %q; it has %s", name, topics)
		}
		for _, topic := range topics {
			if name == everything || name == string(topic) {
				interest[topic] = append(interest[topic], cmp.Or(key, everything))
			}
		}
	}
	return interest, nil
}

// OnlyServices reports whether the interest is in the catalog alone.
func (i Interest) OnlyServices() bool { return len(i) == 1 && i.has(nomad.TopicService) }

func (i Interest) has(topic nomad.Topic) bool { return len(i[topic]) > 0 }

func (i Interest) wants(e *Event) bool {
	return slices.ContainsFunc(i[e.Topic], func(key string) bool {
		return key == everything || key == e.Key || slices.Contains(e.FilterKeys, key)
	})
}
