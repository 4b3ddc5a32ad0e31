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

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// A block holds consecutive records of one function. It stores them by column, so that a
// search can rule out the whole block without decoding each record.
type block struct {
	// oldest and newest are the earliest and latest times of the records, in Unix nanoseconds.
	oldest, newest int64
	// sources lists each distinct combination of version, instance and stream that the records have.
	// Each combination is one line, in the form "\tVERSION\tINSTANCE\tSTREAM\t\n".
	sources string
	// requests and messages hold the records' request IDs and messages, concatenated and then compressed with S2.
	requests, messages []byte
	// index holds one encoded [indexEntry] for each record. It is also compressed with S2.
	index []byte
}

// An indexEntry describes one log line in a [block]. It is encoded as five varints, in the order of its fields.
type indexEntry struct {
	positionDelta int64 // the record's position, minus the previous record's position
	timeDelta     int64 // the record's time, minus the previous record's time, in nanoseconds
	source        int64 // the number of the record's line in block.sources, counting from 0
	requestLength int64
	messageLength int64
}

func (e *indexEntry) appendTo(index []byte) []byte {
	for _, value := range [...]int64{e.positionDelta, e.timeDelta, e.source, e.requestLength, e.messageLength} {
		index = binary.AppendVarint(index, value)
	}
	return index
}

// decodeFrom reads the entry from the start of index, and returns the bytes that follow it.
func (e *indexEntry) decodeFrom(index []byte) (rest []byte, err error) {
	for _, field := range [...]*int64{&e.positionDelta, &e.timeDelta, &e.source, &e.requestLength, &e.messageLength} {
		value, size := binary.Varint(index)
		if size <= 0 {
			return nil, errDamaged
		}
		*field = value
		index = index[size:]
	}
	return index, nil
}

var errDamaged = fmt.Errorf("%w: a block of lines cannot be read", sqlite.ErrDamaged)

func encodeBlock(records []Record) block {
	var (
		requests, index, messages, sources []byte
		lastPosition, lastNanos            int64
	)
	encoded := block{oldest: math.MaxInt64}
	sourceNumbers := map[[3]string]int64{}
	for _, record := range records {
		source := [3]string{record.Version, record.Instance, record.Stream}
		if _, known := sourceNumbers[source]; !known {
			sourceNumbers[source] = int64(len(sourceNumbers))
			for _, name := range source {
				sources = append(sources, "\t"+replaceSeparators(name)...)
			}
			sources = append(sources, "\t\n"...)
		}
		nanos := ClampedUnixNano(record.Time)
		entry := indexEntry{
			positionDelta: record.Position - lastPosition,
			timeDelta:     nanos - lastNanos,
			source:        sourceNumbers[source],
			requestLength: int64(len(record.RequestID)),
			messageLength: int64(len(record.Message)),
		}
		index = entry.appendTo(index)
		requests = append(requests, record.RequestID...)
		messages = append(messages, record.Message...)
		encoded.oldest = min(encoded.oldest, nanos)
		encoded.newest = max(encoded.newest, nanos)
		lastPosition = record.Position
		lastNanos = nanos
	}
	encoded.sources = string(sources)
	encoded.requests = s2.Encode(nil, requests)
	encoded.index = s2.Encode(nil, index)
	encoded.messages = s2.EncodeBetter(nil, messages)
	return encoded
}

// replaceSeparators replaces the tabs and newlines in a name with spaces, because they are the
// separators in block.sources. This is only a precaution: a valid name contains neither.
var replaceSeparators = strings.NewReplacer("\t", " ", "\n", " ").Replace

// A blockFilter decodes blocks, and returns the records that match a query. It ignores the query's Limit and Last.
type blockFilter struct {
	Query
	text *textMatcher
	// These buffers hold the decompressed columns of the current block. They are reused for the next block.
	requests, index, messages []byte
}

func newBlockFilter(query Query) *blockFilter {
	return &blockFilter{Query: query, text: newTextMatcher(query.Text)}
}

// decompress decompresses a block's columns into the filter's buffers, and reports whether any record may match.
// It stops early if the block does not contain the query's request ID or text.
func (f *blockFilter) decompress(b block) (mayMatch bool, err error) {
	f.requests, err = s2.Decode(f.requests, b.requests)
	if err != nil || !bytes.Contains(f.requests, []byte(f.RequestID)) {
		return false, err
	}
	f.messages, err = s2.Decode(f.messages, b.messages)
	if err != nil || !f.text.matches(f.messages) {
		return false, err
	}
	f.index, err = s2.Decode(f.index, b.index)
	return err == nil, err
}

// matchingRecords returns the records of a block that match the query, oldest first.
func (f *blockFilter) matchingRecords(b block) (records []Record, err error) {
	mayMatch, err := f.decompress(b)
	if err != nil {
		return nil, errDamaged
	}
	if !mayMatch {
		return nil, nil
	}
	sources := f.matchingSources(b)
	since, until := f.Span()
	var position, nanos int64
	index := f.index
	requests := f.requests
	messages := f.messages
	for len(index) > 0 {
		var entry indexEntry
		index, err = entry.decodeFrom(index)
		if err != nil {
			return nil, err
		}
		// The conversions to uint64 make a negative value fail these checks too.
		isInBounds := uint64(entry.source) < uint64(len(sources)) &&
			uint64(entry.requestLength) <= uint64(len(requests)) &&
			uint64(entry.messageLength) <= uint64(len(messages))
		if !isInBounds {
			return nil, errDamaged
		}
		position += entry.positionDelta
		nanos += entry.timeDelta
		source := sources[entry.source]
		requestID := requests[:entry.requestLength]
		requests = requests[entry.requestLength:]
		message := messages[:entry.messageLength]
		messages = messages[entry.messageLength:]

		isInRange := position > f.After && nanos >= since && nanos < until
		matchesRequest := f.RequestID == "" || isPartOfRequest(requestID, f.RequestID)
		if source == nil || !isInRange || !matchesRequest || !f.text.matches(message) {
			continue
		}
		records = append(records, Record{
			Function: f.Function,
			Position: position,
			LogEntry: v1.LogEntry{
				Time:      time.Unix(0, nanos).UTC(),
				Version:   source[0],
				Instance:  source[1],
				Stream:    source[2],
				RequestID: string(requestID),
				Message:   string(message),
			},
		})
	}
	return records, nil
}

// matchingSources splits each line of b.sources into its version, instance and stream.
// The result has one element for each line. The element is nil if the query does not select that source.
func (f *blockFilter) matchingSources(b block) (sources [][]string) {
	wanted := []string{f.Version, f.Instance, f.Stream, "\n"}
	for line := range strings.Lines(b.sources) {
		parts := strings.Split(line, "\t")[1:]
		if !slices.EqualFunc(wanted, parts, func(want, part string) bool { return want == "" || want == part }) {
			parts = nil
		}
		sources = append(sources, parts)
	}
	return sources
}

// isPartOfRequest reports whether a record's request id is wanted, or begins with wanted and a slash.
func isPartOfRequest(requestID []byte, wanted string) bool {
	rest, hasPrefix := bytes.CutPrefix(requestID, []byte(wanted))
	return hasPrefix && (len(rest) == 0 || rest[0] == '/')
}
