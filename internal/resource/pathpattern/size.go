package pathpattern

import (
	"fmt"
	"regexp/syntax"
	"strings"
)

// maxInstructions limits the size of the regular expression that a template compiles to. Every router compiles
// every route, and a short repeat count such as {1,1000} compiles to thousands of instructions.
const maxInstructions = 5000

// checkSize returns an error if a template would compile to more than maxInstructions. It compiles nothing itself.
func checkSize(segments [][]piece) error {
	size := 0
	hasVariables := false
	for _, pieces := range segments {
		for _, piece := range pieces {
			size += len(piece.text) + 1
			if !piece.isVariable {
				continue
			}
			hasVariables = true
			if size > maxInstructions {
				continue
			}
			_, expr, _ := strings.Cut(piece.text, ":")
			// A syntax error is ignored here, because addVariable reports it later.
			if parsed, err := syntax.Parse(expr, syntax.Perl); err == nil {
				size += estimateInstructions(parsed)
			}
		}
	}
	if hasVariables && size > maxInstructions {
		return fmt.Errorf("is too large: it would compile to more than %d instructions; use + or * in place of large counts", maxInstructions)
	}
	return nil
}

// estimateInstructions returns roughly how many instructions a regular expression compiles to.
// The result cannot overflow, because the parser rejects nested repeat counts whose product is over 1000.
func estimateInstructions(re *syntax.Regexp) int {
	// A large character class counts as several instructions. The class \pL has over a thousand range bounds.
	const boundsPerInstruction = 32
	size := 0
	for _, sub := range re.Sub {
		size += estimateInstructions(sub)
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
