// Package metrics describes a node to Prometheus. Every figure is read from the state when it is asked for, so
// there is no registry to keep up, and a node that nobody scrapes does no work.
package metrics

import (
	"slices"
	"strconv"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// ContentType is that of [Set.Text].
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Set is the result of one scrape.
type Set struct {
	families []*family
	// base holds the labels of every sample. Labels are flat lists: a name, then its value.
	base []string
}

type family struct {
	set              *Set
	name, kind, help string
	samples          []sample
}

type sample struct {
	labels []string
	value  float64
}

func (s *Set) gauge(name, help string) *family   { return s.family(name, "gauge", help) }
func (s *Set) counter(name, help string) *family { return s.family(name, "counter", help) }

// family returns the family of that name, so that a loop can name one on each round.
func (s *Set) family(name, kind, help string) *family {
	if at := slices.IndexFunc(s.families, func(f *family) bool { return f.name == name }); at >= 0 {
		return s.families[at]
	}
	f := &family{set: s, name: name, kind: kind, help: help}
	s.families = append(s.families, f)
	return f
}

func (f *family) add(value float64, labels ...string) {
	f.samples = append(f.samples, sample{slices.Concat(f.set.base, labels), value})
}

// Text returns the set in Prometheus's text format.
func (s *Set) Text() []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text []byte
	for _, f := range s.families {
		text = append(text, "# HELP "+f.name+" "+f.help+"\n# TYPE "+f.name+" "+f.kind+"\n"...)
		for _, one := range f.samples {
			text = append(text, f.name...)
			separator := "{"
			for label := range slices.Chunk(one.labels, 2) {
				text = append(text, separator+label[0]+`="`+escape.Replace(strings.ToValidUTF8(label[1], "\uFFFD"))+`"`...)
				separator = ","
			}
			text = append(strconv.AppendFloat(append(text, "} "...), one.value, 'f', -1, 64), '\n')
		}
	}
	return text
}

// Summary returns the set as Nomad's JSON, with every figure as a gauge.
func (s *Set) Summary(now time.Time) *nomad.MetricsSummary {
	summary := &nomad.MetricsSummary{Timestamp: now.UTC().Round(time.Second).String()}
	for _, f := range s.families {
		for _, one := range f.samples {
			gauge := nomad.GaugeValue{Name: f.name, Value: float32(one.value), DisplayLabels: map[string]string{}}
			for label := range slices.Chunk(one.labels, 2) {
				gauge.DisplayLabels[label[0]] = label[1]
			}
			summary.Gauges = append(summary.Gauges, gauge)
		}
	}
	return summary
}
