package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// DeadLetterOptions narrow a namespace's dead letters.
type DeadLetterOptions struct {
	Function, ID string
	// All must be set to redrive or purge with neither, so that an empty variable selects nothing.
	All bool
}

func (o DeadLetterOptions) query() url.Values {
	return url.Values{"function": {o.Function}, "id": {o.ID}, "all": {strconv.FormatBool(o.All)}}
}

// DeadLetters lists the oldest, up to a limit, without their requests and responses.
func (c *Client) DeadLetters(ctx context.Context, namespace string, opts DeadLetterOptions, limit int) ([]v1.DeadLetter, error) {
	var list items[v1.DeadLetter]
	query := opts.query()
	query.Set("limit", strconv.Itoa(limit))
	err := c.call(ctx, http.MethodGet, verbPath(namespace, "deadletters"), query, nil, &list)
	return list.Items, err
}

// DeadLetter returns a dead letter with its request and response. The request's credentials and query are hidden.
func (c *Client) DeadLetter(ctx context.Context, namespace, id string) (v1.DeadLetter, error) {
	return c.deadLetter(ctx, namespace, id, nil)
}

// DeadLetterWithCredentials is [Client.DeadLetter] with nothing hidden.
func (c *Client) DeadLetterWithCredentials(ctx context.Context, namespace, id string) (v1.DeadLetter, error) {
	return c.deadLetter(ctx, namespace, id, url.Values{"credentials": {"true"}})
}

func (c *Client) deadLetter(ctx context.Context, namespace, id string, query url.Values) (v1.DeadLetter, error) {
	var letter v1.DeadLetter
	err := c.call(ctx, http.MethodGet, verbPath(namespace, "deadletters", id), query, nil, &letter)
	return letter, err
}

// RedriveDeadLetters queues them to be delivered again, and counts them.
func (c *Client) RedriveDeadLetters(ctx context.Context, namespace string, opts DeadLetterOptions) (int, error) {
	var done struct{ Count int }
	err := c.call(ctx, http.MethodPost, verbPath(namespace, "deadletters", "redrive"), opts.query(), nil, &done)
	return done.Count, err
}

// PurgeDeadLetters deletes them, and counts them.
func (c *Client) PurgeDeadLetters(ctx context.Context, namespace string, opts DeadLetterOptions) (int, error) {
	var done struct{ Count int }
	err := c.call(ctx, http.MethodDelete, verbPath(namespace, "deadletters"), opts.query(), nil, &done)
	return done.Count, err
}

// RunTimer fires a timer now, and returns once that has ended, well or not.
func (c *Client) RunTimer(ctx context.Context, namespace, timer string) (v1.TimerRun, error) {
	var run v1.TimerRun
	err := c.call(ctx, http.MethodPost, verbPath(namespace, "timetriggers", timer, "run"), nil, nil, &run)
	return run, err
}

// Schedule returns the next times at which the server would find a cron expression due.
func (c *Client) Schedule(ctx context.Context, cron string, count int) ([]time.Time, error) {
	var list items[time.Time]
	err := c.call(ctx, http.MethodGet, "/apis/stoke/v1/schedule", url.Values{"cron": {cron}, "count": {strconv.Itoa(count)}}, nil, &list)
	return list.Items, err
}

// PublishMessage returns once a message is stored. With no content type, each trigger's applies.
func (c *Client) PublishMessage(ctx context.Context, namespace string, to v1.TopicReference, contentType string, body io.Reader) (v1.Publication, error) {
	var publication v1.Publication
	req, err := c.newRequest(ctx, http.MethodPost, verbPath(namespace, "topics", to.Topic), url.Values{"type": {to.MessageQueueType}}, body)
	if err != nil {
		return publication, err
	}
	req.Header.Set("Content-Type", contentType)
	err = c.exchange(req, &publication)
	return publication, err
}

// TopicMessages lists the latest messages of a built-in topic, up to a limit of 100, oldest first.
func (c *Client) TopicMessages(ctx context.Context, namespace, topic string, limit int) ([]v1.TopicMessage, error) {
	var list items[v1.TopicMessage]
	err := c.call(ctx, http.MethodGet, verbPath(namespace, "topics", topic), url.Values{"limit": {strconv.Itoa(limit)}}, nil, &list)
	return list.Items, err
}
