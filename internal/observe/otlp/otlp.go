// Package otlp exports traces and logs to an OpenTelemetry collector, as protobuf over HTTP.
// It stands in for OpenTelemetry's own HTTP exporters, which link all of gRPC.
package otlp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"
)

// The signals.
const (
	Traces = "traces"
	Logs   = "logs"
)

// Config says what to export, and where.
type Config struct {
	// Endpoint is the URL below which the collector has /v1/traces and /v1/logs. Without it nothing is exported.
	Endpoint string
	Headers  map[string]string
	Signals  []string
	// Ratio is the share of the calls that are traced, of those whose caller has not decided.
	Ratio float64
}

// Validate names the flag that is wrong.
func (c *Config) Validate() error {
	if u, err := url.Parse(c.Endpoint); c.Endpoint != "" && (err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "") {
		return errors.New("--otlp-endpoint: want the URL of a collector's OTLP/HTTP port, such as http://collector:4318")
	}
	for _, signal := range c.Signals {
		if signal != Traces && signal != Logs {
			return fmt.Errorf("--otlp-signals: %q is neither %s nor %s", signal, Traces, Logs)
		}
	}
	if !(c.Ratio >= 0 && c.Ratio <= 1) {
		return fmt.Errorf("--trace-ratio: want a number from 0 to 1, not %v", c.Ratio)
	}
	return nil
}

// Exports reports whether a signal is wanted.
func (c *Config) Exports(signal string) bool {
	return c.Endpoint != "" && slices.Contains(c.Signals, signal)
}

// patience bounds the tries at one batch.
const patience = 10 * time.Second

// A sender posts one signal's batches. Those that the collector does not take are dropped, and the log says so.
type sender struct {
	*Config
	signal     string
	log        *slog.Logger
	complaints rate.Sometimes
}

func (c *Config) sender(signal string, log *slog.Logger) *sender {
	return &sender{c, signal, log, rate.Sometimes{Interval: time.Minute}}
}

func (s *sender) send(ctx context.Context, batch proto.Message) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body, err := proto.Marshal(batch)
	for again, pause := err == nil, 250*time.Millisecond; again; pause *= 2 {
		var asked time.Duration
		if again, asked, err = s.post(ctx, body); again {
			select {
			case <-time.After(max(pause, asked)):
			case <-ctx.Done():
				again = false
			}
		}
	}
	if err != nil {
		s.complain(err)
	}
}

func (s *sender) complain(err error) {
	s.complaints.Do(func() { s.log.Warn("cannot export "+s.signal+"; some are dropped", "error", err) })
}

// post reports whether OTLP allows another try, and after how long the collector wants that.
func (s *sender) post(ctx context.Context, body []byte) (again bool, after time.Duration, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(s.Endpoint, "/")+"/v1/"+s.signal, bytes.NewReader(body))
	if err != nil {
		return false, 0, err
	}
	for name, value := range s.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return true, 0, err
	}
	defer resp.Body.Close()
	if _, _ = io.CopyN(io.Discard, resp.Body, 64<<10); resp.StatusCode/100 == 2 {
		return false, 0, nil
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	again = slices.Contains([]int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, resp.StatusCode)
	return again, time.Duration(seconds) * time.Second, errors.New("the collector answered " + resp.Status)
}
