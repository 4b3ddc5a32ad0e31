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

// A Pattern is a parsed template or prefix, which matches a set of paths.
type Pattern struct {
	// segments is the leading part of the pattern, in which each element matches exactly one path segment.
	segments []segment
	tail     tailKind
	// fullExpr matches a whole path, without its leading slash. It is nil unless the pattern has variables.
	fullExpr *regexp.Regexp
	// names lists the names of the variables, in order.
	names []string
}

// A tailKind specifies what a path may contain after the part that a pattern's segments match.
type tailKind int

const (
	tailNone       tailKind = iota // the path must end there
	tailSpanning                   // a template continues with a variable that can match slashes
	tailOneOrMore                  // a prefix such as /a/ needs at least one more segment
	tailZeroOrMore                 // a prefix such as /a allows any number of further segments
)

// A segment matches one path segment: against expr if it is set, and otherwise against literal.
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

// A Param is a template variable and the value that it matched in a path.
type Param struct{ Name, Value string }

// Prefix parses a path prefix. The prefix /a matches both /a and /a/b. The prefix /a/ matches /a/b, but not /a.
func Prefix(text string) (*Pattern, error) {
	if strings.ContainsAny(text, "{}") {
		return nil, errors.New("a prefix cannot hold variables; use a relativeurl such as /a/{id}/{rest:.*}")
	}
	pattern, err := Template(text)
	if err != nil {
		return nil, err
	}
	pattern.tail = tailZeroOrMore
	if strings.HasSuffix(text, "/") {
		pattern.segments = pattern.segments[:len(pattern.segments)-1] // drop the empty segment after the final slash
		pattern.tail = tailOneOrMore
	}
	return pattern, nil
}

// PrefixOrTemplate parses the path of a route, which is its prefix if it has one, and otherwise its template.
func PrefixOrTemplate(prefix, template string) (*Pattern, error) {
	if prefix != "" {
		return Prefix(prefix)
	}
	return Template(template)
}

// IsPrefix reports whether p was parsed by [Prefix].
func (p *Pattern) IsPrefix() bool { return p.tail == tailOneOrMore || p.tail == tailZeroOrMore }

// Len returns the number of segments in the pattern. It stops counting at the first segment
// with a variable that can match slashes.
func (p *Pattern) Len() int { return len(p.segments) }

// Literal returns the text of segment i. If the segment contains a variable, ok is false.
func (p *Pattern) Literal(i int) (text string, ok bool) {
	return p.segments[i].literal, p.segments[i].expr == nil
}

// Match reports whether path matches the pattern, and returns the values of the pattern's variables.
func (p *Pattern) Match(path Path) ([]Param, bool) {
	if !p.allowsLength(len(path.Segments)) {
		return nil, false
	}
	if p.fullExpr == nil {
		return nil, slices.EqualFunc(p.segments, path.Segments[:len(p.segments)], segment.matches)
	}
	found := p.fullExpr.FindStringSubmatch(strings.Join(path.Segments, "/"))
	if found == nil {
		return nil, false
	}
	params := make([]Param, len(p.names))
	for i, name := range p.names {
		value := found[p.fullExpr.SubexpIndex(groupName(i))]
		params[i] = Param{Name: name, Value: strings.ReplaceAll(value, encodedSlash, "/")}
	}
	return params, true
}

// allowsLength reports whether a path with n segments could match the pattern.
func (p *Pattern) allowsLength(n int) bool {
	switch p.tail {
	case tailNone:
		return n == len(p.segments)
	case tailZeroOrMore:
		return n >= len(p.segments)
	default:
		return n > len(p.segments)
	}
}

// Overlaps reports whether some path may match both patterns. Two regular
// expressions at the same position are assumed to overlap, so a true result can be a false positive.
func (p *Pattern) Overlaps(q *Pattern) bool {
	for i := range min(len(p.segments), len(q.segments)) {
		a, b := p.segments[i], q.segments[i]
		if (a.expr == nil && !b.matches(a.literal)) || (b.expr == nil && !a.matches(b.literal)) {
			return false
		}
	}
	pPath, pIsExact := p.exactPath()
	if pIsExact && q.fullExpr != nil {
		return q.fullExpr.MatchString(pPath)
	}
	qPath, qIsExact := q.exactPath()
	if qIsExact && p.fullExpr != nil {
		return p.fullExpr.MatchString(qPath)
	}
	longest := max(len(p.segments), len(q.segments))
	bothAllow := func(length int) bool { return p.allowsLength(length) && q.allowsLength(length) }
	return bothAllow(longest) || bothAllow(longest+1)
}

// exactPath returns the only path that a template without variables matches, with no leading slash.
// It returns false for a prefix, and for a template with variables.
func (p *Pattern) exactPath() (string, bool) {
	if p.fullExpr != nil || p.tail != tailNone {
		return "", false
	}
	literals := make([]string, len(p.segments))
	for i, s := range p.segments {
		literals[i] = s.literal
	}
	return strings.Join(literals, "/"), true
}

// Equal reports whether two patterns are the same, apart from the names of their variables.
func (p *Pattern) Equal(q *Pattern) bool {
	if p.fullExpr != nil || q.fullExpr != nil {
		return p.fullExpr != nil && q.fullExpr != nil && p.fullExpr.String() == q.fullExpr.String()
	}
	return p.tail == q.tail && slices.Equal(p.segments, q.segments)
}

// Compare orders patterns by specificity, and returns a negative number if p is more specific than q.
// An exact path comes before a template with variables, and a template comes before a prefix.
// Within each kind, the pattern with more literal segments comes first. The prefix /a/ comes before the prefix /a.
func (p *Pattern) Compare(q *Pattern) int {
	order := cmp.Or(
		cmp.Compare(p.kindRank(), q.kindRank()),
		cmp.Compare(q.countLiterals(), p.countLiterals()),
	)
	if order != 0 || !p.IsPrefix() {
		return order
	}
	return cmp.Compare(p.tail, q.tail)
}

// TiesWith reports whether two different patterns can match the same path, and are equally specific.
// An example is /users/{id} and /{page}/help.
func (p *Pattern) TiesWith(q *Pattern) bool {
	return p.Overlaps(q) && !p.Equal(q) && p.Compare(q) == 0
}

// kindRank returns 0 for an exact path, 1 for a template with variables, and 2 for a prefix.
func (p *Pattern) kindRank() int {
	switch {
	case p.IsPrefix():
		return 2
	case p.fullExpr != nil:
		return 1
	}
	return 0
}

func (p *Pattern) countLiterals() int {
	n := 0
	for _, s := range p.segments {
		if s.expr == nil {
			n++
		}
	}
	return n
}
