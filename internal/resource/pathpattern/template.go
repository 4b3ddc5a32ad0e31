package pathpattern

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
)

// A variable's name ends up in a header's name.
var variableName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// Template parses a path in which {name} matches one segment and {name:regexp}
// whatever the expression does, slashes included.
func Template(text string) (*Pattern, error) {
	parts, err := splitTemplate(text)
	if err != nil {
		return nil, err
	}
	if Split(text).Reserved() {
		return nil, errors.New("the router keeps this path for itself")
	}

	if err := checkSize(parts); err != nil {
		return nil, err
	}

	p := &Pattern{}
	exprs := make([]string, len(parts))
	for i, part := range parts {
		if exprs[i], err = p.addSegment(part); err != nil {
			return nil, err
		}
	}
	if len(p.names) > 0 {
		p.whole, err = anchored(strings.Join(exprs, "/"))
	}
	return p, err
}

// A piece of a segment is literal text, or what stood between braces.
type piece struct {
	text     string
	variable bool
}

// splitTemplate divides a template into segments, and those into pieces.
// Braces nest, since an expression may hold a count such as {4}.
func splitTemplate(text string) ([][]piece, error) {
	text, ok := strings.CutPrefix(text, "/")
	if !ok {
		return nil, errors.New("must start with /")
	}
	var (
		parts        [][]piece
		part         []piece
		start, depth int
	)
	for i, c := range text + "/" {
		switch {
		case c == '{':
			if depth++; depth == 1 {
				part, start = append(part, piece{text: text[start:i]}), i+1
			}
		case c == '}':
			if depth--; depth < 0 {
				return nil, errors.New("has a } with no { before it")
			} else if depth == 0 {
				part, start = append(part, piece{text: text[start:i], variable: true}), i+1
			}
		case depth > 0:
		case c == '/':
			parts, part, start = append(parts, append(part, piece{text: text[start:i]})), nil, i+1
		case c == '?' || c == '#':
			return nil, fmt.Errorf("cannot hold %q: a route matches the path alone", c)
		}
	}
	if depth > 0 {
		return nil, errors.New("has a { that is not closed")
	}
	return parts, nil
}

// addSegment extends p and returns the segment as a regular expression.
func (p *Pattern) addSegment(pieces []piece) (expr string, err error) {
	for _, pc := range pieces {
		part := regexp.QuoteMeta(decode(pc.text))
		if pc.variable {
			if part, err = p.addVariable(pc.text); err != nil {
				return "", err
			}
		}
		expr += part
	}

	var s segment
	if len(pieces) > 1 {
		s.expr, err = anchored(expr)
	} else if s.literal = decode(pieces[0].text); s.literal == ".." {
		err = errors.New("cannot hold a .. segment")
	}
	if p.tail != spanning {
		p.segments = append(p.segments, s)
	}
	return expr, err
}

func (p *Pattern) addVariable(text string) (expr string, err error) {
	name, expr, custom := strings.Cut(text, ":")
	if !custom {
		expr = "[^/]+"
	}
	if !variableName.MatchString(name) {
		return "", fmt.Errorf("{%s} needs a name of letters, digits, '_', '.' and '-'", text)
	}
	if slices.ContainsFunc(p.names, func(n string) bool { return strings.EqualFold(n, name) }) {
		return "", fmt.Errorf("{%s} is used twice", name)
	}
	parsed, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return "", fmt.Errorf("{%s}: %w", name, err)
	}
	if matchesSlash(parsed) {
		p.tail = spanning
	}
	p.names = append(p.names, name)
	return "(?P<" + group(len(p.names)-1) + ">" + expr + ")", nil
}

func group(i int) string { return "variable" + strconv.Itoa(i) }

func anchored(expr string) (*regexp.Regexp, error) { return regexp.Compile("^" + expr + "$") }

func matchesSlash(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, '/')
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[0] <= '/' && '/' <= bounds[1] {
				return true
			}
		}
	}
	return slices.ContainsFunc(re.Sub, matchesSlash)
}
