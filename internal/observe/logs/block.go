package logs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// A block is a run of one function's records, laid out so that a search can
// rule all of them out at once.
type block struct {
	oldest, newest int64
	// sources has a line for each VERSION INSTANCE STREAM, with a tab before and after each part.
	sources string
	// These are compressed. requests and messages are the records' own, end to end. For each
	// record, index has the varints of a [fields].
	requests, index, messages []byte
}

// fields are a record's position and time, each less that of the record before, the
// number of its line in sources, and the lengths of its request id and its message.
type fields [5]int64

var errDamaged = fmt.Errorf("%w: a block of lines cannot be read", sqlite.ErrDamaged)

func pack(records []Record) block {
	b := block{oldest: math.MaxInt64}
	var requests, index, messages, sources []byte
	numbers := map[[3]string]int64{}
	var position, nanos int64
	for _, r := range records {
		source := [3]string{r.Version, r.Instance, r.Stream}
		if _, known := numbers[source]; !known {
			numbers[source] = int64(len(numbers))
			sources = append(sources, "\t"+label(r.Version)+"\t"+label(r.Instance)+"\t"+label(r.Stream)+"\t\n"...)
		}
		at := Nanos(r.Time)
		for _, n := range (fields{r.Position - position, at - nanos, numbers[source], int64(len(r.RequestID)), int64(len(r.Message))}) {
			index = binary.AppendVarint(index, n)
		}
		position, nanos, b.oldest, b.newest = r.Position, at, min(b.oldest, at), max(b.newest, at)
		requests, messages = append(requests, r.RequestID...), append(messages, r.Message...)
	}
	b.sources, b.requests, b.index, b.messages = string(sources), s2.Encode(nil, requests), s2.Encode(nil, index), s2.EncodeBetter(nil, messages)
	return b
}

// label keeps the separators of a block's sources out of a name, which has none anyway.
var label = strings.NewReplacer("\t", " ", "\n", " ").Replace

// A sieve takes from blocks what a query selects, whatever its limit.
type sieve struct {
	Query
	search                    *search
	requests, index, messages []byte // reused from block to block
}

func newSieve(q Query) *sieve { return &sieve{Query: q, search: newSearch(q.Text)} }

// open decompresses a block, unless it proves on the way to have nothing for the query.
func (s *sieve) open(b block) (promising bool, err error) {
	if s.requests, err = s2.Decode(s.requests, b.requests); err != nil || !bytes.Contains(s.requests, []byte(s.RequestID)) {
		return false, err
	}
	if s.messages, err = s2.Decode(s.messages, b.messages); err != nil || !s.search.in(s.messages) {
		return false, err
	}
	s.index, err = s2.Decode(s.index, b.index)
	return err == nil, err
}

func (s *sieve) sift(b block) (records []Record, err error) {
	if promising, err := s.open(b); err != nil {
		return nil, errDamaged
	} else if !promising {
		return nil, nil
	}
	sources := s.sourcesOf(b)
	since, until := s.Span()
	var position, nanos int64
	for index, requests, messages := s.index, s.requests, s.messages; len(index) > 0; {
		var f fields
		for i := range f {
			n, size := binary.Varint(index)
			if size <= 0 {
				return nil, errDamaged
			}
			f[i], index = n, index[size:]
		}
		if uint64(f[2]) >= uint64(len(sources)) || uint64(f[3]) > uint64(len(requests)) || uint64(f[4]) > uint64(len(messages)) {
			return nil, errDamaged
		}
		source, request, message := sources[f[2]], requests[:f[3]], messages[:f[4]]
		position, nanos, requests, messages = position+f[0], nanos+f[1], requests[f[3]:], messages[f[4]:]
		if source != nil && position > s.After && nanos >= since && nanos < until && (s.RequestID == "" || s.RequestID == string(request)) && s.search.in(message) {
			r := Record{Function: s.Function, Position: position}
			r.Version, r.Instance, r.Stream = source[0], source[1], source[2]
			r.Time, r.RequestID, r.Message = time.Unix(0, nanos).UTC(), string(request), string(message)
			records = append(records, r)
		}
	}
	return records, nil
}

// sourcesOf returns the parts of each source, or nil for one that is not selected.
func (s *sieve) sourcesOf(b block) (sources [][]string) {
	wanted := []string{s.Version, s.Instance, s.Stream, "\n"}
	for line := range strings.Lines(b.sources) {
		parts := strings.Split(line, "\t")[1:]
		if !slices.EqualFunc(wanted, parts, func(want, part string) bool { return want == "" || want == part }) {
			parts = nil
		}
		sources = append(sources, parts)
	}
	return sources
}
