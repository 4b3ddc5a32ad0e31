package mq

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/delivery"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// This file converts messages to events, and builds the messages for response topics and error topics.

// messageKeyHeader passes a message's key to the function. The value is percent-encoded.
const messageKeyHeader = "X-Stoke-Message-Key"

// newEvent returns the event that delivers a message to a trigger's function.
func newEvent(trigger *v1.MessageQueueTrigger, message broker.Message) *event.Event {
	evt := &event.Event{
		ID:       trigger.Name + "@" + url.PathEscape(cmp.Or(message.ID, event.NewID())),
		Owner:    event.OwnerOf(trigger),
		Function: trigger.Spec.FunctionReference.Name,
		Accepted: time.Now(),
		Request:  event.Post(trigger.Spec.ContentType, message.Body),
	}
	for name, values := range proxy.ForwardableHeaders(message.Header) {
		// The CloudEvents headers begin with "ce_" on Kafka, and with "ce-" in HTTP.
		if attribute, found := strings.CutPrefix(name, "Ce_"); found {
			name = http.CanonicalHeaderKey("Ce-" + attribute)
		}
		evt.Header[name] = values
	}
	setTriggerHeaders(evt.Header, trigger)
	if len(message.Key) > 0 {
		evt.Header.Set(messageKeyHeader, url.PathEscape(string(message.Key)))
	}
	if message.Time.IsZero() {
		message.Time = evt.Accepted
	}
	evt.SetCloudEventHeaders("io.fission.message", message.Topic, message.Time)
	return evt
}

// setTriggerHeaders sets the request headers that name a trigger's topics. They are the headers that Fission sets.
func setTriggerHeaders(header http.Header, trigger *v1.MessageQueueTrigger) {
	spec := &trigger.Spec
	header.Set("X-Fission-MQTrigger-Topic", spec.Topic)
	header.Set("X-Fission-MQTrigger-RespTopic", spec.ResponseTopic)
	header.Set("X-Fission-MQTrigger-ErrorTopic", spec.ErrorTopic)
	if spec.Kind == "keda" {
		header.Set("KEDA-Topic", spec.Topic)
		header.Set("KEDA-Response-Topic", spec.ResponseTopic)
		header.Set("KEDA-Error-Topic", spec.ErrorTopic)
		header.Set("KEDA-Source-Name", trigger.Name)
	}
}

// sourceMessage returns the message from which an event was created. That is original, if original is not nil.
// Otherwise sourceMessage rebuilds the message's key, headers and body from the event, without the headers that [newEvent] added.
func sourceMessage(evt *event.Event, original *broker.Message) *broker.Message {
	if original != nil {
		return original
	}
	message := &broker.Message{Header: proxy.ForwardableHeaders(evt.Header), Body: evt.Body}
	if key, _ := url.PathUnescape(evt.Header.Get(messageKeyHeader)); key != "" {
		message.Key = []byte(key)
	}
	// A message that was published as a CloudEvent has a different ID from the event, and keeps its CloudEvents headers.
	cloudEventHeadersWereAdded := evt.Header.Get("Ce-Id") == evt.ID
	for name := range message.Header {
		isAddedCloudEventHeader := cloudEventHeadersWereAdded && strings.HasPrefix(name, "Ce-")
		if isAddedCloudEventHeader || strings.HasPrefix(name, "Keda-") {
			delete(message.Header, name)
		}
	}
	return message
}

// newResponseMessage returns the message for a response topic. It has the source message's key, and the response's headers and body.
func newResponseMessage(source *broker.Message, response *proxy.Response) broker.Message {
	header := proxy.ForwardableHeaders(response.Header)
	header.Del("Date")
	header.Del("X-Content-Type-Options")
	return broker.Message{Key: source.Key, Header: header, Body: response.Body}
}

// newErrorMessage returns the message for an error topic. It is a copy of the source message, with headers that describe the failure.
func newErrorMessage(source *broker.Message, trigger *v1.MessageQueueTrigger, evt *event.Event, outcome delivery.Outcome) broker.Message {
	header := http.Header{}
	maps.Copy(header, source.Header)
	header["Stoke-Error-Id"] = []string{evt.ID}
	header["Stoke-Error-Reason"] = []string{outcome.Reason}
	header["Stoke-Error-Message"] = []string{fmt.Sprintf("%.1000s", toSingleLine(evt.Failure))}
	// Consumers that were written for Fission expect these two headers, with this capitalization.
	header["MessageSource"] = []string{trigger.Spec.Topic}
	header["RecycleCounter"] = []string{strconv.Itoa(evt.Attempts)}
	return broker.Message{Key: source.Key, Header: header, Body: source.Body}
}

// toSingleLine replaces each run of spaces and ASCII control characters with one space, and trims both ends.
func toSingleLine(text string) string {
	words := strings.FieldsFunc(text, func(char rune) bool { return char <= ' ' || char == 0x7f })
	return strings.Join(words, " ")
}
