package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

// This file turns a message into a request, and its outcome into a message.

const keyHeader = "X-Stoke-Message-Key"

func eventOf(t *v1.MessageQueueTrigger, m broker.Message) *event.Event {
	s := &t.Spec
	e := &event.Event{
		ID: t.Name + "@" + url.PathEscape(cmp.Or(m.ID, event.NewID())), Owner: event.OwnerOf(t), Function: s.FunctionReference.Name,
		Accepted: time.Now(), Request: event.Post(s.ContentType, m.Body),
	}
	for name, values := range dispatch.Passable(m.Header) {
		if attribute, found := strings.CutPrefix(name, "Ce_"); found { // as CloudEvents spells them for Kafka
			name = http.CanonicalHeaderKey("Ce-" + attribute)
		}
		e.Header[name] = values
	}
	own := map[string]string{
		"X-Fission-MQTrigger-Topic": s.Topic, "X-Fission-MQTrigger-RespTopic": s.ResponseTopic, "X-Fission-MQTrigger-ErrorTopic": s.ErrorTopic,
	}
	if s.Kind == "keda" {
		own["KEDA-Topic"], own["KEDA-Response-Topic"], own["KEDA-Error-Topic"], own["KEDA-Source-Name"] = s.Topic, s.ResponseTopic, s.ErrorTopic, t.Name
	}
	if len(m.Key) > 0 {
		own[keyHeader] = url.PathEscape(string(m.Key))
	}
	for name, value := range own {
		e.Header.Set(name, value)
	}
	if m.Time.IsZero() {
		m.Time = e.Accepted
	}
	e.Describe("io.fission.message", m.Topic, m.Time)
	return e
}

// messageOf returns the original of an event, or without one as much of it as can be known again.
func messageOf(e *event.Event, original *broker.Message) *broker.Message {
	if original != nil {
		return original
	}
	m := &broker.Message{Header: dispatch.Passable(e.Header), Body: e.Body}
	if key, _ := url.PathUnescape(e.Header.Get(keyHeader)); key != "" {
		m.Key = []byte(key)
	}
	for name := range m.Header {
		if strings.HasPrefix(name, "Keda-") || (strings.HasPrefix(name, "Ce-") && e.Header.Get("Ce-Id") == e.ID) {
			delete(m.Header, name)
		}
	}
	return m
}

func (c *Controller) policy(key store.Key) *trigger.Policy {
	if t := c.view.Consumers.Get(key); t != nil {
		c.readers.Touch(key)
		return c.policyOf(t, nil)
	}
	return nil
}

// policyOf is for a message that is still with its broker, or with nil for a queued one.
func (c *Controller) policyOf(t *v1.MessageQueueTrigger, original *broker.Message) *trigger.Policy {
	retry := trigger.Retries(t.Spec.MaxRetries)
	retry.Patient = true // or broken code would turn the whole topic into dead letters
	return &trigger.Policy{
		Target: &t.Spec.FunctionReference, Retry: retry, Parallelism: t.Spec.Parallelism, Trouble: c.readers.Trouble(store.KeyOf(t)),
		Conclude: func(ctx context.Context, e *event.Event, o trigger.Outcome) (spare bool, err error) {
			switch {
			case o.Reason == "" && t.Spec.ResponseTopic != "" && o.Response.Cut:
				return false, fmt.Errorf("%w: the answer is over the server's --max-async-body", trigger.ErrRefused)
			case o.Reason == "" && t.Spec.ResponseTopic != "":
				return c.answer(ctx, t, t.Spec.ResponseTopic, e, responseTo(messageOf(e, original), o.Response))
			case o.Reason != "" && t.Spec.ErrorTopic != "":
				return c.answer(ctx, t, t.Spec.ErrorTopic, e, withReason(messageOf(e, original), t, e, o))
			}
			return false, nil
		},
	}
}

func responseTo(original *broker.Message, response *dispatch.Response) broker.Message {
	header := dispatch.Passable(response.Header)
	header.Del("Date")
	header.Del("X-Content-Type-Options")
	return broker.Message{Key: original.Key, Header: header, Body: response.Body}
}

// withReason is what an error topic is sent. The last two headers are Fission's.
func withReason(original *broker.Message, t *v1.MessageQueueTrigger, e *event.Event, o trigger.Outcome) broker.Message {
	m := broker.Message{Key: original.Key, Header: http.Header{}, Body: original.Body}
	maps.Copy(m.Header, original.Header)
	m.Header["Stoke-Error-Id"] = []string{e.ID}
	m.Header["Stoke-Error-Reason"] = []string{o.Reason}
	m.Header["Stoke-Error-Message"] = []string{fmt.Sprintf("%.1000s", strings.Join(strings.FieldsFunc(e.Failure, func(c rune) bool { return c <= ' ' || c == 0x7f }), " "))}
	m.Header["MessageSource"] = []string{t.Spec.Topic}
	m.Header["RecycleCounter"] = []string{strconv.Itoa(e.Attempts)}
	return m
}

// answer publishes to one of a trigger's own topics, and reports whether the message is held there.
func (c *Controller) answer(ctx context.Context, t *v1.MessageQueueTrigger, topic string, cause *event.Event, m broker.Message) (held bool, err error) {
	m.ID = cause.ResultID(topic)
	if t.Spec.MessageQueueType == v1.QueueBuiltIn {
		triggers, err := c.fanOut(ctx, t.Namespace, topic, m, cause)
		return triggers > 0, err
	}
	conn, connected := c.conns.Load(t.UID)
	if !connected {
		return false, errors.New("waiting for the broker, to publish to " + topic)
	}
	ctx, cancel := context.WithTimeout(ctx, broker.Patience)
	defer cancel()
	return true, publishError(topic, conn.(broker.Conn).Publish(ctx, topic, m))
}

func publishError(topic string, err error) error {
	if errors.Is(err, broker.ErrRefused) || errors.Is(err, errNoBroker) {
		return fmt.Errorf("%w by %s: %w", trigger.ErrRefused, topic, err)
	} else if err != nil {
		return fmt.Errorf("publish to %s: %w", topic, err)
	}
	return nil
}
