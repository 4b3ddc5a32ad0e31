// Package influx is a log store that uses InfluxDB, through the HTTP API of InfluxDB 1.x.
//
// Each function is one series of the measurement stoke_logs: the function's UID is the only tag, and everything
// else is a field. InfluxDB keeps only one point for each timestamp in a series, so timestamps must be unique.
// A point's timestamp is therefore the record's position, which is the later of the record's own time
// and one nanosecond after the previous point. The field "at" holds the record's own time.
package influx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/logs"
)

// maxWriteBytes is the approximate size limit of one write request. By default InfluxDB accepts up to 25 MB.
const maxWriteBytes = 1 << 20

// Config holds the address and the credentials of an InfluxDB database.
type Config struct {
	// URL has the form http(s)://[USER:PASSWORD@]HOST:PORT/DATABASE.
	URL string
	// Username and Password, if set, override the credentials in the URL.
	Username, Password string
}

// A Store is a [logs.Store] in an InfluxDB database. No other Store may write to the same database.
type Store struct {
	client   *client
	maxBytes int64 // the size limit of each function's log

	mu sync.Mutex
	// ends caches the last point of each function's log.
	ends map[types.UID]logEnd
	// overLimit maps each function whose log Trim must shorten to the log's total size.
	overLimit map[types.UID]int64
}

// A logEnd describes the last point of a function's log.
type logEnd struct {
	position int64
	total    int64 // the size of all records ever appended to the log, up to and including this point
}

// Open returns a store that [Store.Trim] limits to maxBytes for each function. Open does not
// connect to InfluxDB, because functions must be able to run while the log store is down.
func Open(config Config, maxBytes int64) (*Store, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	return &Store{
		client:    client,
		maxBytes:  maxBytes,
		ends:      map[types.UID]logEnd{},
		overLimit: map[types.UID]int64{},
	}, nil
}

// Close implements [logs.Store].
func (s *Store) Close() error {
	s.client.http.CloseIdleConnections()
	return nil
}

var (
	escapeTag   = strings.NewReplacer(",", `\,`, "=", `\=`, " ", `\ `).Replace
	escapeField = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
)

// Append implements [logs.Store]. Records that are retried after a failure get the same positions as before.
// Any points that the failed attempt did write are therefore overwritten, and not duplicated.
func (s *Store) Append(ctx context.Context, records []logs.Record) error {
	var (
		points  strings.Builder
		refused error // a permanent error does not stop the remaining writes
	)
	ends := map[types.UID]logEnd{}
	for i, record := range records {
		end, known := ends[record.Function]
		if !known {
			var err error
			end, err = s.loadEnd(ctx, record.Function)
			if err != nil {
				return err
			}
		}
		end.position = max(end.position+1, logs.ClampedUnixNano(record.Time))
		end.total += int64(record.Size())
		ends[record.Function] = end
		formatPoint(&points, &record, end)
		if points.Len() < maxWriteBytes && i < len(records)-1 {
			continue
		}
		err := s.write(ctx, points.String())
		if errors.Is(err, logs.ErrRefused) {
			refused = err
		} else if err != nil {
			return err
		}
		points.Reset()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for function, end := range ends {
		s.ends[function] = end
		if end.total > s.maxBytes {
			s.overLimit[function] = end.total
		}
	}
	return refused
}

// formatPoint writes a record as one point in InfluxDB's line protocol. The argument end gives the record's position and the log's total size.
func formatPoint(points *strings.Builder, record *logs.Record, end logEnd) {
	fmt.Fprintf(points, `stoke_logs,function=%s at=%di,total=%di,version="%s",instance="%s",stream="%s",request="%s",message="%s" %d`+"\n",
		escapeTag(string(record.Function)),
		logs.ClampedUnixNano(record.Time),
		end.total,
		escapeField(record.Version),
		escapeField(record.Instance),
		escapeField(record.Stream),
		escapeField(record.RequestID),
		escapeField(record.Message),
		end.position,
	)
}

// write sends points to InfluxDB. It wraps a permanent error in [logs.ErrRefused].
func (s *Store) write(ctx context.Context, points string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := s.client.write(ctx, points)
	if isPermanentWriteError(err) {
		return fmt.Errorf("%w: %w", logs.ErrRefused, err)
	}
	return err
}

// End implements [logs.Store].
func (s *Store) End(ctx context.Context, function types.UID) (int64, error) {
	end, err := s.loadEnd(ctx, function)
	return end.position, err
}

// loadEnd returns where a function's log ends, from the cache or from InfluxDB. An empty log gives the zero logEnd.
func (s *Store) loadEnd(ctx context.Context, function types.UID) (logEnd, error) {
	s.mu.Lock()
	end, known := s.ends[function]
	s.mu.Unlock()
	if known {
		return end, nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	const selectLast = `SELECT total FROM stoke_logs WHERE "function" = $function ORDER BY time DESC LIMIT 1`
	rows, err := s.client.query(ctx, selectLast, map[string]any{"function": function})
	if err != nil {
		return logEnd{}, err
	}
	if len(rows) > 0 && len(rows[0]) == 2 {
		end = logEnd{position: asInt64(rows[0][0]), total: asInt64(rows[0][1])}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Append may have cached a newer end while the query ran. That value must not be overwritten.
	if _, known := s.ends[function]; !known {
		s.ends[function] = end
	}
	return s.ends[function], nil
}

// Read implements [logs.Store].
func (s *Store) Read(ctx context.Context, query logs.Query) ([]logs.Record, error) {
	if query.Limit <= 0 {
		return nil, nil // InfluxDB would treat LIMIT 0 as no limit
	}
	statement, params := selectStatement(query)
	rows, err := s.client.query(ctx, statement, params)
	var records []logs.Record
	for _, row := range rows {
		if len(row) != 7 { // the point's timestamp, and then the six selected fields
			continue
		}
		records = append(records, logs.Record{
			Function: query.Function,
			Position: asInt64(row[0]),
			LogEntry: v1.LogEntry{
				Time:      time.Unix(0, asInt64(row[1])).UTC(),
				Version:   asString(row[2]),
				Instance:  asString(row[3]),
				Stream:    asString(row[4]),
				RequestID: asString(row[5]),
				Message:   asString(row[6]),
			},
		})
	}
	if query.Last {
		slices.Reverse(records)
	}
	return records, err
}

// selectStatement translates a query into an InfluxQL statement and its bound parameters.
func selectStatement(query logs.Query) (statement string, params map[string]any) {
	since, until := query.Span()
	statement = `SELECT at, version, instance, stream, request, message FROM stoke_logs WHERE "function" = $function AND time > $after`
	params = map[string]any{"function": query.Function, "after": max(query.After, since-1), "limit": query.Limit}
	filterIf := func(isSet bool, condition, name string, value any) {
		if isSet {
			statement += " AND " + condition + " $" + name
			params[name] = value
		}
	}
	filterIf(!query.Since.IsZero(), "at >=", "since", since)
	filterIf(!query.Until.IsZero(), "at <", "until", until)
	filterIf(query.Version != "", "version =", "version", query.Version)
	filterIf(query.Instance != "", "instance =", "instance", query.Instance)
	filterIf(query.Stream != "", "stream =", "stream", query.Stream)
	filterIf(query.RequestID != "", "request =~", "request", map[string]string{"regex": "^" + regexp.QuoteMeta(query.RequestID) + "(/|$)"})
	filterIf(query.Text != "", "message =~", "text", map[string]string{"regex": "(?i)" + regexp.QuoteMeta(query.Text)})
	if query.Last {
		statement += " ORDER BY time DESC"
	}
	return statement + " LIMIT $limit", params
}

// Trim implements [logs.Store]. It deletes by position, so an expired record is deleted
// only after every record that was appended before it has also expired.
func (s *Store) Trim(ctx context.Context, before time.Time) error {
	if !before.IsZero() {
		params := map[string]any{"before": logs.ClampedUnixNano(before)}
		if _, err := s.client.query(ctx, "DELETE FROM stoke_logs WHERE time < $before", params); err != nil {
			return err
		}
	}
	s.mu.Lock()
	// Remove the cached ends of logs that are now empty.
	maps.DeleteFunc(s.ends, func(_ types.UID, end logEnd) bool { return end.position < max(1, logs.ClampedUnixNano(before)) })
	overLimit := maps.Clone(s.overLimit)
	s.mu.Unlock()

	for function, total := range overLimit {
		if err := s.deleteExcess(ctx, function, total-s.maxBytes); err != nil {
			return err
		}
		s.mu.Lock()
		if s.overLimit[function] == total { // otherwise the log has grown again, and the next Trim must shorten it
			delete(s.overLimit, function)
		}
		s.mu.Unlock()
	}
	return nil
}

// deleteExcess deletes the records that lie within the first excess bytes ever appended to a function's log.
func (s *Store) deleteExcess(ctx context.Context, function types.UID, excess int64) error {
	const selectLastExcess = `SELECT total FROM stoke_logs WHERE "function" = $function AND total <= $excess ORDER BY time DESC LIMIT 1`
	params := map[string]any{"function": function, "excess": excess}
	rows, err := s.client.query(ctx, selectLastExcess, params)
	if len(rows) == 0 || len(rows[0]) == 0 {
		return err
	}
	params["through"] = asInt64(rows[0][0])
	_, err = s.client.query(ctx, `DELETE FROM stoke_logs WHERE "function" = $function AND time <= $through`, params)
	return err
}

// Functions implements [logs.Store].
func (s *Store) Functions(ctx context.Context) (functions []types.UID, err error) {
	rows, err := s.client.query(ctx, `SHOW TAG VALUES FROM stoke_logs WITH KEY = "function"`, nil)
	for _, row := range rows {
		if len(row) == 2 {
			functions = append(functions, types.UID(asString(row[1])))
		}
	}
	return functions, err
}

// Delete implements [logs.Store].
func (s *Store) Delete(ctx context.Context, function types.UID) error {
	_, err := s.client.query(ctx, `DELETE FROM stoke_logs WHERE "function" = $function`, map[string]any{"function": function})
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ends, function)
	delete(s.overLimit, function)
	return err
}
