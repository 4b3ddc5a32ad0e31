// Package influx keeps logs in InfluxDB, through the HTTP API of its versions 1.x.
//
// A function is one series of the measurement stoke_logs, and all else is a field. InfluxDB
// keeps one point for each time in a series, so a point's time is its record's position:
// the record's own time, or a nanosecond after the point before if that is later.
package influx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/logs"
)

// writeSize is roughly the most that is sent at once. InfluxDB takes 25 MB by default.
const writeSize = 1 << 20

// Config says where the database is.
type Config struct {
	// URL is http(s)://[USER:PASSWORD@]HOST:PORT/DATABASE.
	URL string
	// Username and Password, if set, replace those in the URL.
	Username, Password string
}

// A Store is a [logs.Store]. It must be the only one that writes to its database.
type Store struct {
	client *client
	keep   int64

	mu   sync.Mutex
	ends map[types.UID]end
	// overfull has the totals of the functions that have outgrown their room since the last trim.
	overfull map[types.UID]int64
}

// An end is a function's last point. Its total is the size of the log up to and including it.
type end struct{ position, total int64 }

// Open returns a store that is trimmed to so many bytes for each function. It
// does not connect, since functions must run while their logs cannot be kept.
func Open(config Config, keep int64) (*Store, error) {
	c, err := newClient(config)
	if err != nil {
		return nil, err
	}
	return &Store{client: c, keep: keep, ends: map[types.UID]end{}, overfull: map[types.UID]int64{}}, nil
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

// Append implements [logs.Store]. Records that are offered again after a failure get the
// same positions, so those that did arrive are overwritten and not doubled.
func (s *Store) Append(ctx context.Context, records []logs.Record) (refused error) {
	ends := map[types.UID]end{}
	var points strings.Builder
	for i, r := range records {
		e, known := ends[r.Function]
		if !known {
			var err error
			if e, err = s.endOf(ctx, r.Function); err != nil {
				return err
			}
		}
		e = end{max(e.position+1, logs.Nanos(r.Time)), e.total + int64(r.Size())}
		ends[r.Function] = e
		fmt.Fprintf(&points, `stoke_logs,function=%s at=%di,total=%di,version="%s",instance="%s",stream="%s",request="%s",message="%s" %d`+"\n",
			escapeTag(string(r.Function)), logs.Nanos(r.Time), e.total,
			escapeField(r.Version), escapeField(r.Instance), escapeField(r.Stream), escapeField(r.RequestID), escapeField(r.Message), e.position)
		if points.Len() < writeSize && i < len(records)-1 {
			continue
		}
		if err := s.write(ctx, points.String()); errors.Is(err, logs.ErrRefused) {
			refused = err
		} else if err != nil {
			return err
		}
		points.Reset()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for function, e := range ends {
		if s.ends[function] = e; e.total > s.keep {
			s.overfull[function] = e.total
		}
	}
	return refused
}

func (s *Store) write(ctx context.Context, points string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := s.client.write(ctx, points)
	if r, ok := errors.AsType[*refusal](err); ok && (r.status == http.StatusRequestEntityTooLarge || strings.HasPrefix(r.text, "partial write") || strings.HasPrefix(r.text, "unable to parse")) {
		return fmt.Errorf("%w: %w", logs.ErrRefused, err)
	}
	return err
}

// End implements [logs.Store].
func (s *Store) End(ctx context.Context, function types.UID) (int64, error) {
	e, err := s.endOf(ctx, function)
	return e.position, err
}

func (s *Store) endOf(ctx context.Context, function types.UID) (end, error) {
	s.mu.Lock()
	e, known := s.ends[function]
	s.mu.Unlock()
	if known {
		return e, nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	rows, err := s.client.query(ctx, `SELECT total FROM stoke_logs WHERE "function" = $function ORDER BY time DESC LIMIT 1`, map[string]any{"function": function})
	if err != nil {
		return e, err
	} else if len(rows) > 0 && len(rows[0]) == 2 {
		e = end{integer(rows[0][0]), integer(rows[0][1])}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.ends[function]; !known { // or an append has overtaken this
		s.ends[function] = e
	}
	return s.ends[function], nil
}

// Read implements [logs.Store].
func (s *Store) Read(ctx context.Context, q logs.Query) ([]logs.Record, error) {
	if q.Limit <= 0 {
		return nil, nil // to InfluxDB it would mean all
	}
	since, until := q.Span()
	statement := `SELECT at, version, instance, stream, request, message FROM stoke_logs WHERE "function" = $function AND time > $after`
	params := map[string]any{"function": q.Function, "after": max(q.After, since-1), "limit": q.Limit}
	where := func(set bool, condition, name string, value any) {
		if set {
			statement, params[name] = statement+" AND "+condition+" $"+name, value
		}
	}
	where(!q.Since.IsZero(), "at >=", "since", since)
	where(!q.Until.IsZero(), "at <", "until", until)
	where(q.Version != "", "version =", "version", q.Version)
	where(q.Instance != "", "instance =", "instance", q.Instance)
	where(q.Stream != "", "stream =", "stream", q.Stream)
	where(q.RequestID != "", "request =", "request", q.RequestID)
	where(q.Text != "", "message =~", "text", map[string]string{"regex": "(?i)" + regexp.QuoteMeta(q.Text)})
	if q.Last {
		statement += " ORDER BY time DESC"
	}
	rows, err := s.client.query(ctx, statement+" LIMIT $limit", params)
	var records []logs.Record
	for _, row := range rows {
		if len(row) == 7 {
			records = append(records, logs.Record{Function: q.Function, Position: integer(row[0]), LogEntry: v1.LogEntry{
				Time: time.Unix(0, integer(row[1])).UTC(), Version: text(row[2]), Instance: text(row[3]), Stream: text(row[4]), RequestID: text(row[5]), Message: text(row[6]),
			}})
		}
	}
	if q.Last {
		slices.Reverse(records)
	}
	return records, err
}

// Trim implements [logs.Store]. An old record goes only once those appended before it are old too.
func (s *Store) Trim(ctx context.Context, before time.Time) error {
	if !before.IsZero() {
		if _, err := s.client.query(ctx, "DELETE FROM stoke_logs WHERE time < $before", map[string]any{"before": logs.Nanos(before)}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	maps.DeleteFunc(s.ends, func(_ types.UID, e end) bool { return e.position < max(1, logs.Nanos(before)) })
	overfull := maps.Clone(s.overfull)
	s.mu.Unlock()
	for function, total := range overfull {
		params := map[string]any{"function": function, "excess": total - s.keep}
		rows, err := s.client.query(ctx, `SELECT total FROM stoke_logs WHERE "function" = $function AND total <= $excess ORDER BY time DESC LIMIT 1`, params)
		if len(rows) > 0 && len(rows[0]) > 0 {
			params["through"] = integer(rows[0][0])
			_, err = s.client.query(ctx, `DELETE FROM stoke_logs WHERE "function" = $function AND time <= $through`, params)
		}
		if err != nil {
			return err
		}
		s.mu.Lock()
		if s.overfull[function] == total {
			delete(s.overfull, function)
		}
		s.mu.Unlock()
	}
	return nil
}

// Functions implements [logs.Store].
func (s *Store) Functions(ctx context.Context) (functions []types.UID, err error) {
	rows, err := s.client.query(ctx, `SHOW TAG VALUES FROM stoke_logs WITH KEY = "function"`, nil)
	for _, row := range rows {
		if len(row) == 2 {
			functions = append(functions, types.UID(text(row[1])))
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
	delete(s.overfull, function)
	return err
}
