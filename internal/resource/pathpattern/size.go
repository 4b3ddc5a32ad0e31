package pathpattern

import (
	"fmt"
	"regexp/syntax"
	"strings"
)

// mostInstructions bounds a template's compiled size. Every router compiles every route, and a few bytes such as {1,1000} make thousands.
const mostInstructions = 5000

// checkSize refuses a template that is too large, before any of it is compiled.
func checkSize(parts [][]piece) error {
	size, hasVariables := 0, false
	for _, part := range parts {
		for _, pc := range part {
			size += len(pc.text) + 1
			hasVariables = hasVariables || pc.variable
			if _, expr, _ := strings.Cut(pc.text, ":"); pc.variable && size <= mostInstructions {
				if parsed, err := syntax.Parse(expr, syntax.Perl); err == nil { // addVariable reports an error
					size += instructions(parsed)
				}
			}
		}
	}
	if hasVariables && size > mostInstructions {
		return fmt.Errorf("is too large: it would compile to more than %d instructions; use + or * in place of large counts", mostInstructions)
	}
	return nil
}

// instructions estimates an expression's compiled size. The parser has refused counts whose product is over 1000.
func instructions(re *syntax.Regexp) int {
	const boundsPerInstruction = 32 // a class such as \pL has over a thousand
	size := 0
	for _, sub := range re.Sub {
		size += instructions(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpCharClass:
		return 1 + len(re.Rune)/boundsPerInstruction
	case syntax.OpRepeat:
		return (size + 1) * max(re.Min, re.Max, 1)
	}
	return size + 1
}
