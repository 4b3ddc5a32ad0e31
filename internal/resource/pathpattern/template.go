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

// variableName matches the valid names of variables. A variable's name becomes part of an HTTP header name.
var variableName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// Template parses a path template. The variable {name} matches text within one segment.
// The variable {name:regexp} matches whatever the regular expression matches, which may include slashes.
func Template(text string) (*Pattern, error) {
	segments, err := splitTemplate(text)
	if err != nil {
		return nil, err
	}
	if Split(text).IsReserved() {
		return nil, errors.New("the router keeps this path for itself")
	}
	if err := checkSize(segments); err != nil {
		return nil, err
	}

	pattern := &Pattern{}
	exprs := make([]string, len(segments))
	for i, pieces := range segments {
		exprs[i], err = pattern.addSegment(pieces)
		if err != nil {
			return nil, err
		}
	}
	if len(pattern.names) > 0 {
		pattern.fullExpr, err = compileAnchored(strings.Join(exprs, "/"))
	}
	return pattern, err
}

// A piece is part of a template's segment: either literal text, or a variable without its braces.
type piece struct {
	text       string
	isVariable bool
}

// splitTemplate splits a template into segments, and each segment into pieces.
// Braces can nest, because a variable's regular expression may contain a repeat count such as {4}.
func splitTemplate(text string) ([][]piece, error) {
	text, ok := strings.CutPrefix(text, "/")
	if !ok {
		return nil, errors.New("must start with /")
	}
	var (
		segments [][]piece
		pieces   []piece // the pieces of the current segment
		start    int     // the offset in text at which the current piece starts
		depth    int     // the number of open braces
	)
	endPiece := func(end int, isVariable bool) {
		pieces = append(pieces, piece{text: text[start:end], isVariable: isVariable})
		start = end + 1
	}
	for i, c := range text + "/" {
		switch {
		case c == '{':
			depth++
			if depth == 1 {
				endPiece(i, false)
			}
		case c == '}':
			depth--
			if depth < 0 {
				return nil, errors.New("has a } with no { before it")
			}
			if depth == 0 {
				endPiece(i, true)
			}
		case depth > 0:
			// Inside a variable, only braces are special.
		case c == '/':
			endPiece(i, false)
			segments = append(segments, pieces)
			pieces = nil
		case c == '?' || c == '#':
			return nil, fmt.Errorf("cannot hold %q: a route matches the path alone", c)
		}
	}
	if depth > 0 {
		return nil, errors.New("has a { that is not closed")
	}
	return segments, nil
}

// addSegment adds one segment of a template to p, and returns the regular expression that matches the segment.
func (p *Pattern) addSegment(pieces []piece) (expr string, err error) {
	for _, piece := range pieces {
		if !piece.isVariable {
			expr += regexp.QuoteMeta(decodeSegment(piece.text))
			continue
		}
		group, err := p.addVariable(piece.text)
		if err != nil {
			return "", err
		}
		expr += group
	}

	var parsed segment
	if len(pieces) > 1 { // a variable always has a literal piece, possibly empty, on each side
		parsed.expr, err = compileAnchored(expr)
		if err != nil {
			return "", err
		}
	} else {
		parsed.literal = decodeSegment(pieces[0].text)
		if parsed.literal == ".." {
			return "", errors.New("cannot hold a .. segment")
		}
	}
	if p.tail != tailSpanning {
		p.segments = append(p.segments, parsed)
	}
	return expr, nil
}

// addVariable adds a variable, written as NAME or NAME:REGEXP, to p. It returns the variable's capture group.
func (p *Pattern) addVariable(text string) (expr string, err error) {
	name, expr, hasExpr := strings.Cut(text, ":")
	if !hasExpr {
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
		p.tail = tailSpanning
	}
	p.names = append(p.names, name)
	return "(?P<" + groupName(len(p.names)-1) + ">" + expr + ")", nil
}

// groupName returns the name of the capture group for a template's i'th variable.
func groupName(i int) string { return "variable" + strconv.Itoa(i) }

func compileAnchored(expr string) (*regexp.Regexp, error) { return regexp.Compile("^" + expr + "$") }

// matchesSlash reports whether any part of a regular expression can match a slash.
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
