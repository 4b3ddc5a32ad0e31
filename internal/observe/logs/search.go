package logs

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"
)

// A textMatcher searches for a text, ignoring letter case as Unicode simple case folding does.
// It is not safe for concurrent use.
type textMatcher struct {
	text    []byte // the search text, already case-folded
	scratch []byte // a reusable buffer for the case-folded data
}

// newTextMatcher returns a matcher for text. An empty text matches all data.
func newTextMatcher(text string) *textMatcher {
	return &textMatcher{text: foldCase(nil, []byte(text))}
}

// matches reports whether data, which must be UTF-8, contains the search text.
func (m *textMatcher) matches(data []byte) bool {
	if len(m.text) == 0 {
		return true
	}
	m.scratch = foldCase(m.scratch, data)
	return bytes.Contains(m.scratch, m.text)
}

// foldCase returns a copy of text in which [foldRune] has been applied to every character.
// It overwrites buffer with the result, and grows the buffer if it is too small.
func foldCase(buffer, text []byte) []byte {
	const (
		lowBits  = 0x0101010101010101 // the lowest bit of each of eight bytes
		highBits = 0x8080808080808080 // the highest bit of each of eight bytes
	)
	out := slices.Grow(buffer[:0], len(text))
	table := foldTable()
	for len(text) > 0 {
		// The fast path converts eight ASCII bytes to upper case at once.
		for ; len(text) >= 8; text = text[8:] {
			word := binary.LittleEndian.Uint64(text)
			if word&highBits != 0 {
				break
			}
			// The first sum sets the high bit of each byte that is at least 'a'. The second sets it in each byte above 'z'.
			atLeastA := word + (0x80-'a')*lowBits
			aboveZ := word + (0x7f-'z')*lowBits
			isLowerCase := atLeastA &^ aboveZ & highBits
			// The shift turns each high bit into 0x20, the distance between lower case and upper case.
			out = binary.LittleEndian.AppendUint64(out, word-isLowerCase>>2)
		}
		// The slow path converts up to eight characters one at a time, before the fast path is tried again.
		for n := 0; n < 8 && len(text) > 0; n++ {
			first := text[0]
			if first < utf8.RuneSelf {
				out = append(out, byte(table[first]))
				text = text[1:]
				continue
			}
			// Most alphabets use two bytes a letter. For speed, such letters are decoded and encoded inline.
			if first < 0xe0 && len(text) > 1 {
				folded := table[uint16(first&0x1f)<<6|uint16(text[1]&0x3f)]
				if folded >= utf8.RuneSelf {
					out = append(out, 0xc0|byte(folded>>6), 0x80|byte(folded&0x3f))
					text = text[2:]
					continue
				}
			}
			r, size := utf8.DecodeRune(text)
			if int(r) < len(table) {
				r = rune(table[r])
			} else {
				r = foldRune(r)
			}
			out = utf8.AppendRune(out, r)
			text = text[size:]
		}
	}
	return out
}

// foldTable returns a table of the result of [foldRune] for each of the first 65,536 code points.
var foldTable = sync.OnceValue(func() *[1 << 16]uint16 {
	table := new([1 << 16]uint16)
	for r := range table {
		table[r] = uint16(foldRune(rune(r)))
	}
	return table
})

// foldRune returns the smallest code point that equals r when case is ignored. For example, 'a' and 'A' both give 'A'.
func foldRune(r rune) rune {
	smallest := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		smallest = min(smallest, other)
	}
	return smallest
}
