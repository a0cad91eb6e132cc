package template

import (
	"maps"
	"slices"
)

// scratch is a template's key-value store, empty at the start of each rendering. Its setters return "" so as to print nothing.
type scratch struct{ values map[string]any }

func (s *scratch) Key(key string) bool {
	_, exists := s.values[key]
	return exists
}

func (s *scratch) Get(key string) any { return s.values[key] }

func (s *scratch) Set(key string, value any) string {
	if s.values == nil {
		s.values = map[string]any{}
	}
	s.values[key] = value
	return ""
}

// SetX sets a key only if it is not set.
func (s *scratch) SetX(key string, value any) string {
	if s.Key(key) {
		return ""
	}
	return s.Set(key, value)
}

func (s *scratch) MapSet(key, inner string, value any) (string, error) {
	m, err := s.mapAt(key)
	if err != nil {
		return "", err
	}
	// The value is checked once it is in place, where it may have come to hold itself.
	m[inner] = value
	if !fits(value) {
		return "", tooLarge("MapSet")
	}
	return "", nil
}

// MapSetX sets a key of a map only if it is not set.
func (s *scratch) MapSetX(key, inner string, value any) (string, error) {
	m, _ := s.values[key].(map[string]any)
	if _, exists := m[inner]; exists {
		return "", nil
	}
	return s.MapSet(key, inner, value)
}

// MapValues returns the values of a map in the order of their keys.
func (s *scratch) MapValues(key string) []any {
	m, isMap := s.values[key].(map[string]any)
	if !isMap {
		return nil
	}
	return convert(slices.Sorted(maps.Keys(m)), func(inner string) any { return m[inner] })
}

func (s *scratch) mapAt(key string) (map[string]any, error) {
	s.SetX(key, map[string]any{})
	m, ok := s.values[key].(map[string]any)
	if !ok {
		return nil, refusef("that key of scratch holds something other than a map")
	}
	return m, nil
}
