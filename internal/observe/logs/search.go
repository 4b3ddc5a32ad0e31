package logs

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"
)

// A search finds a text in any letter case, by Unicode's simple folding. It is for one goroutine.
type search struct{ text, scratch []byte }

// newSearch returns a search for a text. An empty one is found everywhere.
func newSearch(text string) *search { return &search{text: fold(nil, []byte(text))} }

// in reports whether some UTF-8 holds the text.
func (s *search) in(data []byte) bool {
	if len(s.text) == 0 {
		return true
	}
	s.scratch = fold(s.scratch, data)
	return bytes.Contains(s.scratch, s.text)
}

// fold overwrites a buffer with a text in which each letter is the least of its cases.
func fold(buffer, text []byte) []byte {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	out, table := slices.Grow(buffer[:0], len(text)), leastCases()
	for len(text) > 0 {
		// Eight bytes of ASCII at once: the sums carry into a byte's top bit from 'a' on, and beyond 'z'.
		for ; len(text) >= 8; text = text[8:] {
			word := binary.LittleEndian.Uint64(text)
			if word&tops != 0 {
				break
			}
			lower := (word + (0x80-'a')*ones) &^ (word + (0x7f-'z')*ones) & tops
			out = binary.LittleEndian.AppendUint64(out, word-lower>>2)
		}
		for n := 0; n < 8 && len(text) > 0; n++ {
			if c := text[0]; c < utf8.RuneSelf {
				out, text = append(out, byte(table[c])), text[1:]
			} else if r := table[uint16(c&0x1f)<<6|uint16(text[min(1, len(text)-1)]&0x3f)]; c < 0xe0 && r >= utf8.RuneSelf && len(text) > 1 {
				out, text = append(out, 0xc0|byte(r>>6), 0x80|byte(r&0x3f)), text[2:] // most alphabets
			} else {
				r, size := utf8.DecodeRune(text)
				if int(r) < len(table) {
					r = rune(table[r])
				} else {
					r = leastCase(r)
				}
				out, text = utf8.AppendRune(out, r), text[size:]
			}
		}
	}
	return out
}

var leastCases = sync.OnceValue(func() *[1 << 16]uint16 {
	table := new([1 << 16]uint16)
	for r := range table {
		table[r] = uint16(leastCase(rune(r)))
	}
	return table
})

func leastCase(r rune) rune {
	least := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		least = min(least, other)
	}
	return least
}
