// Package otlp exports traces and logs to an OpenTelemetry collector, as protobuf over HTTP.
// It is used in place of OpenTelemetry's HTTP exporters, because those exporters would link all of gRPC into the binary.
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

	"github.com/stokefn/stoke/internal/retry"
)

// The signals, or kinds of telemetry, that can be exported.
const (
	Traces = "traces"
	Logs   = "logs"
)

// Config specifies which signals to export, and the collector to send them to.
type Config struct {
	// Endpoint is the collector's base URL, to which /v1/traces or /v1/logs is appended. If it is empty, nothing is exported.
	Endpoint string
	Headers  map[string]string
	Signals  []string
	// Ratio is the fraction of calls to trace, from 0 to 1. It applies only to calls that arrive without a sampling decision.
	Ratio float64
}

// Validate returns an error if a setting is invalid. The error names the server flag for that setting.
func (c *Config) Validate() error {
	if c.Endpoint != "" && !isHTTPURL(c.Endpoint) {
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

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// Exports reports whether export is turned on for a signal.
func (c *Config) Exports(signal string) bool {
	return c.Endpoint != "" && slices.Contains(c.Signals, signal)
}

// sendTimeout limits the total time spent sending one batch, including retries.
const sendTimeout = 10 * time.Second

// retryableStatuses lists the HTTP statuses after which the OTLP specification allows a retry.
var retryableStatuses = []int{
	http.StatusTooManyRequests,
	http.StatusBadGateway,
	http.StatusServiceUnavailable,
	http.StatusGatewayTimeout,
}

// A sender posts the batches of one signal to the collector.
// If the collector does not accept a batch, the sender drops the batch and logs a warning.
type sender struct {
	*Config
	signal     string
	log        *slog.Logger
	logLimiter rate.Sometimes
}

func (c *Config) newSender(signal string, log *slog.Logger) *sender {
	return &sender{Config: c, signal: signal, log: log, logLimiter: rate.Sometimes{Interval: time.Minute}}
}

// send posts a batch, and retries temporary failures for up to sendTimeout.
func (s *sender) send(ctx context.Context, batch proto.Message) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	body, err := proto.Marshal(batch)
	if err != nil {
		s.logFailure(err)
		return
	}
	backoff := retry.Backoff{First: 250 * time.Millisecond, Max: sendTimeout}
	for {
		hint, err := s.post(ctx, body)
		if err == nil {
			return
		}
		if !hint.canRetry || !retry.Sleep(ctx, max(backoff.Next(), hint.retryAfter)) {
			s.logFailure(err)
			return
		}
	}
}

// logFailure logs a warning that telemetry is being dropped, at most once a minute.
func (s *sender) logFailure(err error) {
	s.logLimiter.Do(func() { s.log.Warn("cannot export "+s.signal+"; some are dropped", "error", err) })
}

// A retryHint describes whether and when a failed request may be sent again.
type retryHint struct {
	canRetry   bool
	retryAfter time.Duration // from the collector's Retry-After header, or zero
}

// post makes one attempt to send an encoded batch.
func (s *sender) post(ctx context.Context, body []byte) (retryHint, error) {
	target := strings.TrimRight(s.Endpoint, "/") + "/v1/" + s.signal
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return retryHint{}, err
	}
	for name, value := range s.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return retryHint{canRetry: true}, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // reading the body lets the connection be reused
	if resp.StatusCode/100 == 2 {
		return retryHint{}, nil
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	hint := retryHint{
		canRetry:   slices.Contains(retryableStatuses, resp.StatusCode),
		retryAfter: time.Duration(seconds) * time.Second,
	}
	return hint, errors.New("the collector answered " + resp.Status)
}
