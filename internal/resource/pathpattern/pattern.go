// Package pathpattern matches request paths against routes' templates and
// prefixes. Paths are split before they are decoded, so an encoded slash is
// part of a segment and never a separator.
package pathpattern

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A Pattern is a set of paths.
type Pattern struct {
	// segments are those that each match exactly one segment of a path.
	segments []segment
	tail     tail
	// whole and names are set for a template that has variables.
	whole *regexp.Regexp
	names []string
}

// tail says what may follow a pattern's segments.
type tail int

const (
	nothing  tail = iota
	spanning      // a variable that can match slashes
	below         // the prefix /a/: at least one more segment
	anything      // the prefix /a: any number of segments
)

// A segment is a literal, unless it has an expression.
type segment struct {
	literal string
	expr    *regexp.Regexp
}

func (s segment) matches(text string) bool {
	if s.expr == nil {
		return text == s.literal
	}
	return s.expr.MatchString(text)
}

// A Param is the value that a path gives a template's variable.
type Param struct{ Name, Value string }

// Prefix parses a prefix: /a matches /a and /a/b, and /a/ only the latter.
func Prefix(text string) (*Pattern, error) {
	if strings.ContainsAny(text, "{}") {
		return nil, errors.New("a prefix cannot hold variables; use a relativeurl such as /a/{id}/{rest:.*}")
	}
	p, err := Template(text)
	if err != nil {
		return nil, err
	}
	p.tail = anything
	if strings.HasSuffix(text, "/") {
		p.segments, p.tail = p.segments[:len(p.segments)-1], below
	}
	return p, nil
}

// IsPrefix reports whether p was made by [Prefix].
func (p *Pattern) IsPrefix() bool { return p.tail >= below }

// Len is the number of leading segments that each match one segment of a path.
func (p *Pattern) Len() int { return len(p.segments) }

// Literal returns the text of segment i, unless it holds a variable.
func (p *Pattern) Literal(i int) (text string, ok bool) {
	return p.segments[i].literal, p.segments[i].expr == nil
}

// Match reports whether path is in the set, and the values of its variables.
func (p *Pattern) Match(path Path) ([]Param, bool) {
	if !p.allowsLength(len(path.Segments)) {
		return nil, false
	}
	if p.whole == nil {
		return nil, slices.EqualFunc(p.segments, path.Segments[:len(p.segments)], segment.matches)
	}
	found := p.whole.FindStringSubmatch(strings.Join(path.Segments, "/"))
	if found == nil {
		return nil, false
	}
	params := make([]Param, len(p.names))
	for i, name := range p.names {
		params[i] = Param{name, strings.ReplaceAll(found[p.whole.SubexpIndex(group(i))], encodedSlash, "/")}
	}
	return params, true
}

func (p *Pattern) allowsLength(n int) bool {
	switch p.tail {
	case nothing:
		return n == len(p.segments)
	case anything:
		return n >= len(p.segments)
	default:
		return n > len(p.segments)
	}
}

// Overlaps reports whether some path may match both patterns. Two regular
// expressions in the same place are assumed to have a match in common.
func (p *Pattern) Overlaps(q *Pattern) bool {
	for i := range min(len(p.segments), len(q.segments)) {
		a, b := p.segments[i], q.segments[i]
		if (a.expr == nil && !b.matches(a.literal)) || (b.expr == nil && !a.matches(b.literal)) {
			return false
		}
	}
	if path, ok := p.onlyPath(); ok && q.whole != nil {
		return q.whole.MatchString(path)
	}
	if path, ok := q.onlyPath(); ok && p.whole != nil {
		return p.whole.MatchString(path)
	}
	longest := max(len(p.segments), len(q.segments))
	return (p.allowsLength(longest) && q.allowsLength(longest)) || (p.allowsLength(longest+1) && q.allowsLength(longest+1))
}

// onlyPath returns the one path that a template without variables matches.
func (p *Pattern) onlyPath() (string, bool) {
	if p.whole != nil || p.tail != nothing {
		return "", false
	}
	literals := make([]string, len(p.segments))
	for i, s := range p.segments {
		literals[i] = s.literal
	}
	return strings.Join(literals, "/"), true
}

// Equal reports whether the patterns differ in no more than their variables' names.
func (p *Pattern) Equal(q *Pattern) bool {
	if p.whole != nil || q.whole != nil {
		return p.whole != nil && q.whole != nil && p.whole.String() == q.whole.String()
	}
	return p.tail == q.tail && slices.Equal(p.segments, q.segments)
}

// Compare is negative when p is the more specific: an exact path comes before
// a template and a template before a prefix, and then more literal segments
// come first.
func (p *Pattern) Compare(q *Pattern) int {
	if order := cmp.Or(cmp.Compare(p.class(), q.class()), cmp.Compare(q.literals(), p.literals())); order != 0 || !p.IsPrefix() {
		return order
	}
	return cmp.Compare(p.tail, q.tail)
}

func (p *Pattern) class() int {
	switch {
	case p.IsPrefix():
		return 2
	case p.whole != nil:
		return 1
	}
	return 0
}

func (p *Pattern) literals() int {
	n := 0
	for _, s := range p.segments {
		if s.expr == nil {
			n++
		}
	}
	return n
}
