package pathpattern

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// maxAlternatives limits how many texts one [Fragment] lists.
const maxAlternatives = 16

// A Fragment is a piece of fixed text that every path which a pattern matches must contain.
// It lists the alternatives for that text, such as "jpg" and "png", each in the form that [Fold] returns.
type Fragment []string

// Fragments returns the fixed text in a template with variables, including the text in its regular expressions.
// A path that lacks any of the fragments cannot match, so a router need not run the template's expression for that path.
func (p *Pattern) Fragments() []Fragment {
	if p.fullExpr == nil {
		return nil
	}
	parsed, _ := syntax.Parse(p.fullExpr.String(), syntax.Perl) // this cannot fail, since the expression has been compiled
	return fragmentsOf(parsed)
}

func fragmentsOf(re *syntax.Regexp) []Fragment {
	if texts := exactTexts(re); texts != nil {
		return fragmentIfNotEmpty(texts)
	}
	switch re.Op {
	case syntax.OpCapture, syntax.OpPlus:
		return fragmentsOf(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return fragmentsOf(re.Sub[0])
		}
	case syntax.OpConcat:
		return fragmentsOfSequence(re.Sub)
	case syntax.OpAlternate:
		return fragmentOfChoice(re.Sub)
	}
	return nil
}

// fragmentsOfSequence returns the fragments of expressions that follow one another. It joins the text of neighbours.
func fragmentsOfSequence(parts []*syntax.Regexp) []Fragment {
	var found []Fragment
	// run lists the texts that the latest neighbours can match together. It starts as the empty text.
	run := []string{""}
	for _, part := range parts {
		texts := exactTexts(part)
		joined := joinTexts(run, texts)
		switch {
		case joined != nil:
			run = joined
		case texts != nil: // the run would have too many alternatives, so a new run starts
			found = append(found, fragmentIfNotEmpty(run)...)
			run = texts
		default: // the part has no exact text, so it ends the run
			found = slices.Concat(found, fragmentIfNotEmpty(run), fragmentsOf(part))
			run = []string{""}
		}
	}
	return append(found, fragmentIfNotEmpty(run)...)
}

// fragmentOfChoice returns one fragment that has the longest text of each alternative. It returns nothing if an alternative has no fixed text.
func fragmentOfChoice(alternatives []*syntax.Regexp) []Fragment {
	var union Fragment
	for _, alternative := range alternatives {
		fragments := fragmentsOf(alternative)
		if len(fragments) == 0 {
			return nil
		}
		union = append(union, slices.MaxFunc(fragments, func(a, b Fragment) int { return len(a[0]) - len(b[0]) })...)
	}
	if len(union) > maxAlternatives {
		return nil
	}
	return []Fragment{union}
}

func fragmentIfNotEmpty(texts []string) []Fragment {
	if slices.Contains(texts, "") {
		return nil
	}
	return []Fragment{texts}
}

// exactTexts returns every text that an expression matches, folded. It returns nil if there are more than maxAlternatives, or if it cannot tell.
func exactTexts(re *syntax.Regexp) []string {
	switch re.Op {
	case syntax.OpLiteral:
		return []string{Fold(string(re.Rune))}
	case syntax.OpEmptyMatch, syntax.OpBeginText, syntax.OpEndText:
		return []string{""}
	case syntax.OpCapture:
		return exactTexts(re.Sub[0])
	case syntax.OpConcat:
		texts := []string{""}
		for _, part := range re.Sub {
			texts = joinTexts(texts, exactTexts(part))
		}
		return texts
	case syntax.OpAlternate:
		var texts []string
		for _, alternative := range re.Sub {
			more := exactTexts(alternative)
			texts = append(texts, more...)
			if more == nil || len(texts) > maxAlternatives {
				return nil
			}
		}
		return texts
	}
	return nil
}

// joinTexts returns each of heads followed by each of tails. It returns nil if either list is nil, or if the result would be too long.
func joinTexts(heads, tails []string) []string {
	if len(heads)*len(tails) > maxAlternatives {
		return nil
	}
	var joined []string
	for _, head := range heads {
		for _, tail := range tails {
			joined = append(joined, head+tail)
		}
	}
	return joined
}

// Fold returns text with each letter replaced by one fixed member of its upper-case and lower-case forms.
// Two texts that a case-insensitive regular expression treats alike have the same result.
func Fold(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII {
			return unicode.ToUpper(r)
		}
		smallest := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			smallest = min(smallest, other)
		}
		return smallest
	}, text)
}
