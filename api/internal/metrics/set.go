// Package metrics describes a node to Prometheus. Every figure is read from the state when it is asked for, so
// there is no registry to keep up, and a node that nobody scrapes does no work.
package metrics

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"caravan/api/internal/call"
)

// ContentType is that of [Set.WriteText].
func ContentType() string { return string(expfmt.NewFormat(expfmt.TypeTextPlain)) }

// Set is the result of one scrape.
type Set struct {
	families []*family
	// base holds the labels of every sample. Labels are flat lists: a name, then its value.
	base []string
}

type family struct {
	name, help string
	kind       dto.MetricType
	samples    []sample
}

type sample struct {
	labels []string
	value  float64
}

func (s *Set) gauge(name, help string) *family   { return s.family(name, dto.MetricType_GAUGE, help) }
func (s *Set) counter(name, help string) *family { return s.family(name, dto.MetricType_COUNTER, help) }

// family returns the family of that name, so that a loop can name one on each round.
func (s *Set) family(name string, kind dto.MetricType, help string) *family {
	if at := slices.IndexFunc(s.families, func(f *family) bool { return f.name == name }); at >= 0 {
		return s.families[at]
	}
	f := &family{name: name, kind: kind, help: help}
	s.families = append(s.families, f)
	return f
}

func (f *family) add(value float64, labels ...string) {
	f.samples = append(f.samples, sample{labels, value})
}

// WriteText writes the set in Prometheus's text format.
func (s *Set) WriteText(w io.Writer) error {
	base := labelPairs(s.base)
	for _, f := range s.families {
		family := &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &f.kind}
		for _, one := range f.samples {
			metric := &dto.Metric{Label: slices.Concat(base, labelPairs(one.labels))}
			if f.kind == dto.MetricType_COUNTER {
				metric.Counter = &dto.Counter{Value: &one.value}
			} else {
				metric.Gauge = &dto.Gauge{Value: &one.value}
			}
			family.Metric = append(family.Metric, metric)
		}
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

func labelPairs(labels []string) (pairs []*dto.LabelPair) {
	for label := range slices.Chunk(labels, 2) {
		// Prometheus drops a whole scrape for one value that is not UTF-8.
		pairs = append(pairs, &dto.LabelPair{Name: &label[0], Value: new(strings.ToValidUTF8(label[1], "\uFFFD"))})
	}
	return pairs
}

// gaugeValue is Nomad's GaugeValue, whose float32 would put a time or a size in bytes off by dozens.
type gaugeValue struct {
	Name   string
	Value  float64
	Labels map[string]string
}

// WriteJSON writes the set as Nomad's MetricsSummary, with every figure as a gauge.
func (s *Set) WriteJSON(w io.Writer, now time.Time) error {
	writeFamily := func(w io.Writer, f *family) error {
		return call.WriteArray(w, "", f.samples, func(w io.Writer, one sample) error {
			gauge := gaugeValue{f.name, one.value, map[string]string{}}
			for label := range slices.Chunk(slices.Concat(s.base, one.labels), 2) {
				gauge.Labels[label[0]] = label[1]
			}
			return call.WriteJSON(w, gauge)
		}, "")
	}
	opening := fmt.Sprintf(`{"Timestamp":%q,"Gauges":[`, now.UTC().Round(time.Second))
	return call.WriteArray(w, opening, s.families, writeFamily, `],"Points":null,"Counters":null,"Samples":null}`)
}
