package docpath

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"
)

// This file finds what a path matches. The library's own search would take the members of an object in a random order,
// and has no limit, although a short path can match a value billions of times.

const (
	// maxVisits is how many values a search may look at.
	maxVisits = 2_000_000
	// maxMatchedBytes is about how large the matches of a path may be, as JSON.
	maxMatchedBytes = 16 << 20
)

var errTooMuch = errors.New("the path matches too much; the limits are 2,000,000 values and 16 MiB")

var (
	quotedString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	// costlyQuery matches "..", a list of selectors, or a query from the root that has a wildcard, a slice or a filter.
	// It is for the library's spelling of a filter, in which only a function's arguments have a space after the comma.
	costlyQuery = regexp.MustCompile(`\.\.|,\S|\$(\[[^][]*\])*\[[^][]*[*:?]`)
)

// checkFilters returns an error if a filter can take more than one pass over the value that it tests. A search cannot interrupt a filter.
func checkFilters(path *jsonpath.Path) error {
	for _, segment := range path.Query().Segments() {
		for _, selector := range segment.Selectors() {
			filter, isFilter := selector.(*spec.FilterSelector)
			if isFilter && costlyQuery.MatchString(quotedString.ReplaceAllString(filter.String(), `""`)) {
				return errors.New("a filter cannot have .., a list such as [0,1], or a path from $ that can match several values")
			}
		}
	}
	return nil
}

// Matches returns every value that the path matches. It takes the members of an object in the order of their names.
func (p Path) Matches(document any) ([]any, error) {
	s := &search{root: document, matches: []any{document}}
	for _, segment := range p.parsed.Query().Segments() {
		parents := s.matches
		s.matches = []any{}
		for _, parent := range parents {
			s.apply(segment, parent)
		}
	}
	if s.visits > maxVisits {
		return nil, errTooMuch
	}
	return s.matches, nil
}

// Read returns the value at a singular path, or nil if there is no such value. For any other path, it returns a list of the matches.
func (p Path) Read(document any) (any, error) {
	matches, err := p.Matches(document)
	switch {
	case err != nil:
		return nil, err
	case p.IsSingular() && len(matches) == 0:
		return nil, nil
	case p.IsSingular():
		return matches[0], nil
	case roomLeftBy(matches, maxMatchedBytes) < 0:
		return nil, errTooMuch
	}
	return matches, nil
}

type search struct {
	root    any
	matches []any
	visits  int
}

// apply adds the values that a segment selects from a parent.
func (s *search) apply(segment *spec.Segment, parent any) {
	for _, selector := range segment.Selectors() {
		if s.visits++; s.visits > maxVisits {
			return
		}
		selected := s.selectFrom(selector, parent)
		s.visits += len(selected)
		s.matches = append(s.matches, selected...)
	}
	if segment.IsDescendant() {
		for _, child := range childrenOf(parent) {
			s.apply(segment, child)
		}
	}
}

func (s *search) selectFrom(selector spec.Selector, parent any) []any {
	switch selector.(type) {
	case spec.WildcardSelector:
		return childrenOf(parent)
	case *spec.FilterSelector:
		children := childrenOf(parent)
		s.visits += len(children)
		return selector.Select(children, s.root)
	}
	return selector.Select(parent, s.root)
}

// childrenOf returns the items of a list, or the members of an object in the order of their names.
func childrenOf(parent any) []any {
	children, _ := parent.([]any)
	object, _ := parent.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		children = append(children, object[name])
	}
	return children
}

// roomLeftBy subtracts about the size of a value's JSON from room. It stops early once the result is negative.
func roomLeftBy(value any, room int) int {
	if room < 0 {
		return room
	}
	switch value := value.(type) {
	case string:
		room -= len(value)
	case json.Number:
		room -= len(value)
	case []any:
		for _, item := range value {
			room = roomLeftBy(item, room)
		}
	case map[string]any:
		for name, member := range value {
			room = roomLeftBy(member, room-len(name))
		}
	}
	return room - len(`,`)
}
