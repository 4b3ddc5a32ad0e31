//go:build !cluster

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/brokertest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A brokerCall is one that a function got.
type brokerCall struct {
	Body    string
	Headers map[string]string
}

// A brokerReader is a function, and a trigger of the same name. The function
// tells the test of each call, and answers with the status that it is told.
type brokerReader struct {
	t    *testing.T
	s    *stoketest.Server
	name string

	mu    sync.Mutex
	calls []brokerCall
}

func newBrokerReader(t *testing.T, s *stoketest.Server, name string, status func(body string) int) *brokerReader {
	r := &brokerReader{t: t, s: s, name: name}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var call brokerCall
		if body, err := io.ReadAll(req.Body); err != nil || json.Unmarshal(body, &call) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.mu.Lock()
		r.calls = append(r.calls, call)
		r.mu.Unlock()
		if status != nil {
			w.WriteHeader(status(call.Body))
		}
	}))
	t.Cleanup(server.Close)
	s.Create(name+".js", fmt.Sprintf(`module.exports = ({ request: { body, headers } }) => new Promise((resolve, reject) => {
		require('http').request(%q, { method: 'POST' }, (told) => resolve({ status: told.resume().statusCode, body: 'got ' + body, headers: { 'X-Answer': 'yes' } }))
			.on('error', reject).end(JSON.stringify({ body, headers }));
	});`, server.URL))
	return r
}

// brokerTrigger is a trigger as Fission's command writes it, with more lines of its spec.
func brokerTrigger(name, queueType, topic string, metadata map[string]string, more ...string) string {
	if metadata != nil {
		keda := map[string]map[string]string{
			v1.QueueKafka:    {"topic": topic, "lagThreshold": "5"},
			v1.QueueNATS:     {"stream": topic, "account": "$G", "natsServerMonitoringEndpoint": "127.0.0.1:0"},
			v1.QueueRabbitMQ: {"queueName": topic, "topic": topic},
		}[queueType]
		maps.Copy(keda, metadata)
		text, _ := json.Marshal(keda)
		more = append(more, "mqtkind: keda", "pollingInterval: 30", "cooldownPeriod: 300", "minReplicaCount: 0", "maxReplicaCount: 100", "metadata: "+string(text))
	} else {
		more = append(more, "mqtkind: fission")
	}
	return fmt.Sprintf(`apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata: {name: %s}
spec:
  functionref: {type: name, name: %[1]s, functionweights: null}
  messageQueueType: %s
  topic: %s
  contentType: text/plain
  %s
`, name, queueType, topic, strings.Join(more, "\n  "))
}

// read makes the trigger, and returns once it misses no message.
func (r *brokerReader) read(queueType, topic string, metadata map[string]string, more ...string) {
	r.t.Helper()
	r.s.Apply(brokerTrigger(r.name, queueType, topic, metadata, more...))
	r.awaitStatus(`"status":"True"`)
}

// awaitStatus waits until the trigger's status, as JSON, has some texts.
func (r *brokerReader) awaitStatus(texts ...string) (status string) {
	r.t.Helper()
	found := false
	defer func() {
		if !found {
			r.t.Log("the status is", status)
		}
	}()
	stoketest.Eventually(r.t, fmt.Sprint("the status has ", texts), func() bool {
		trigger, err := r.s.Client.MessageQueueTriggers(r.s.Namespace).Get(r.t.Context(), r.name)
		stoketest.Must(r.t, err)
		text, _ := json.Marshal(trigger.Status)
		status = string(text)
		found = !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(status, text) })
		return found
	})
	return status
}

func (r *brokerReader) await(n int) (calls []brokerCall) {
	r.t.Helper()
	stoketest.Eventually(r.t, fmt.Sprint(r.name, " has had ", n, " calls"), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		calls = r.calls
		return len(calls) >= n
	})
	return calls
}

// awaitBodies waits for as many calls as there are bodies, which must be theirs in any order.
func (r *brokerReader) awaitBodies(want ...string) {
	r.t.Helper()
	var got []string
	for _, call := range r.await(len(want)) {
		got = append(got, call.Body)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Errorf("%s got %q, want %q", r.name, got, want)
	}
}

// brokerFlags make a broker the server's own.
func brokerFlags(queueType string, b brokertest.Broker) (flags []string) {
	for key, value := range b.Settings() {
		flags = append(flags, "--broker="+queueType+"."+key+"="+value)
	}
	return flags
}

func brokerPublish(t *testing.T, b brokertest.Broker, topic string, bodies ...string) {
	t.Helper()
	stoketest.Must(t, b.Publish(topic, brokertest.Texts(bodies...)...))
}

func TestBrokersCallFunctions(t *testing.T) {
	stoketest.Need(t, stoketest.Node)
	brokertest.Each(t, func(t *testing.T, queueType string, b brokertest.Broker) {
		s := stoketest.Start(t, brokerFlags(queueType, b)...)

		t.Run("with Fission's and CloudEvents' headers, and pass answers on", func(t *testing.T) {
			in, out, failed := b.NewTopic(t, "in"), b.NewTopic(t, "out"), b.NewTopic(t, "failed")
			r := newBrokerReader(t, s, "headers", nil)
			r.read(queueType, in, b.Settings(), "respTopic: "+out, "errorTopic: "+failed)
			stoketest.Must(t, b.Publish(in, broker.Message{Key: []byte("a key"), Header: http.Header{"trace-id": {"7"}, "not-text": {"a\x01b"}}, Body: []byte("hello")}))
			got, key := r.await(1)[0].Headers, map[bool]string{true: "a key"}[queueType != v1.QueueNATS]
			for name, want := range map[string]string{
				"content-type": "text/plain", "trace-id": "7", "x-stoke-message-key": strings.ReplaceAll(key, " ", "%20"),
				"x-fission-mqtrigger-topic": in, "x-fission-mqtrigger-resptopic": out, "x-fission-mqtrigger-errortopic": failed,
				"keda-topic": in, "keda-response-topic": out, "keda-error-topic": failed, "keda-source-name": "headers",
				"ce-specversion": "1.0", "ce-type": "io.fission.message", "ce-subject": in, "ce-id": got["x-fission-invocation-id"],
				"ce-source": "/apis/fission.io/v1/namespaces/default/messagequeuetriggers/headers",
			} {
				if got[name] != want {
					t.Errorf("%s is %q, want %q", name, got[name], want)
				}
			}
			if m := b.Take(t, out, 1)[0]; string(m.Body) != "got hello" || m.Header.Get("X-Answer") != "yes" || string(m.Key) != key {
				t.Errorf("the answer is %q, with key %q and %v", m.Body, m.Key, m.Header)
			}
		})

		t.Run("again, and then send the error topic the message and the reason", func(t *testing.T) {
			in, failed := b.NewTopic(t, "in"), b.NewTopic(t, "failed")
			r := newBrokerReader(t, s, "retries", func(string) int { return http.StatusTeapot })
			r.read(queueType, in, b.Settings(), "errorTopic: "+failed, "maxRetries: 1")
			stoketest.Must(t, b.Publish(in, broker.Message{Header: http.Header{"trace-id": {"7"}}, Body: []byte("bad")}))
			m := b.Take(t, failed, 1)[0]
			stoketest.Contains(t, fmt.Sprintf("<%s> %v", m.Body, m.Header), "<bad>", "trace-id:[7]", "MessageSource:["+in+"]", "RecycleCounter:[2]",
				"Stoke-Error-Reason:["+v1.DeadRetriesExhausted+"]", "Stoke-Error-Message:[the function answered 418")
			r.awaitBodies("bad", "bad")
			r.awaitStatus(`"lastError":"the function answered 418`, `"status":"True"`)
		})

		t.Run("past a poison message, which can be redriven", func(t *testing.T) {
			in, out := b.NewTopic(t, "in"), b.NewTopic(t, "out")
			var once sync.Once
			r := newBrokerReader(t, s, "poison", func(string) (status int) {
				status = http.StatusOK
				once.Do(func() { status = http.StatusInternalServerError })
				return status
			})
			r.read(queueType, in, b.Settings(), "respTopic: "+out, "parallelism: 1")
			stoketest.Must(t, b.Publish(in, broker.Message{Key: []byte("k"), Body: []byte("poison")}, broker.Message{Key: []byte("k"), Body: []byte("next")}))
			stoketest.Contains(t, string(b.Take(t, out, 1)[0].Body), "got next")
			stoketest.Contains(t, s.Run("fn", "dlq", "list", "--function=poison"), v1.DeadRetriesExhausted)
			s.Run("fn", "dlq", "redrive", r.await(1)[0].Headers["ce-id"])
			stoketest.Contains(t, string(b.Take(t, out, 2)[1].Body), "got poison")
			r.awaitBodies("poison", "next", "poison")
		})

		t.Run("and show the lag", func(t *testing.T) {
			in, opened := b.NewTopic(t, "in"), make(chan struct{})
			r := newBrokerReader(t, s, "lag", func(string) int {
				select {
				case <-opened:
				case <-t.Context().Done():
				}
				return http.StatusOK
			})
			r.read(queueType, in, b.Settings(), "parallelism: 2")
			brokerPublish(t, b, in, "a", "b", "c", "d", "e")
			r.awaitStatus(`"lag":5,`)
			close(opened)
			r.awaitStatus(`"lag":0,`)
			r.awaitBodies("a", "b", "c", "d", "e")
		})

		t.Run("from the server's broker, which commands and async results reach", func(t *testing.T) {
			in := b.NewTopic(t, "in")
			r := newBrokerReader(t, s, "shared", nil)
			r.read(queueType, in, nil)
			s.Run("topic", "publish", in, "--mqtype", queueType, "--data=typed")
			if call := r.await(1)[0]; call.Body != "typed" || call.Headers["x-fission-mqtrigger-topic"] != in || call.Headers["keda-topic"] != "" {
				t.Errorf("got %v", call)
			}

			results := b.NewTopic(t, "results")
			s.Create("async.js", answering("done"))
			functions := s.Client.Functions(s.Namespace)
			stoketest.Eventually(t, "the function has a destination", func() bool {
				f, err := functions.Get(t.Context(), "async")
				stoketest.Must(t, err)
				f.Spec.Invocation = &v1.InvocationConfig{OnSuccess: &v1.Destination{Topic: &v1.TopicReference{MessageQueueType: queueType, Topic: results}}}
				_, err = functions.Replace(t.Context(), f)
				return err == nil
			})
			s.Run("fn", "test", "async", "--async")
			stoketest.Contains(t, string(b.Take(t, results, 1)[0].Body), `"statusCode":200`)
		})

		t.Run("but not for a namespace's token", func(t *testing.T) {
			in := b.NewTopic(t, "in")
			_, token := s.NewToken("-n", s.Namespace)
			stoketest.Contains(t, s.Fail("topic", "publish", in, "--mqtype", queueType, "--data=x", "--token", token), "shared by all")
			r := newBrokerReader(t, s, "limited", nil)
			apply := func(metadata map[string]string) {
				s.Try("apply", "--token", token, "-f", stoketest.File(t, "t.yaml", brokerTrigger(r.name, queueType, in, metadata)))
			}
			apply(nil)
			r.awaitStatus("cannot use the server's")
			if strings.Contains(fmt.Sprint(b.Settings()), "127.0.0.1") {
				apply(b.Settings())
				r.awaitStatus("its own or a link-local address")
			}
		})
	})
}

func TestBrokersAreReachedWithASecretAndAgainAfterARestart(t *testing.T) {
	stoketest.Need(t, stoketest.Node)
	brokertest.Each(t, func(t *testing.T, queueType string, b brokertest.Broker) {
		s, in := stoketest.Start(t, brokerFlags(queueType, b)...), b.NewTopic(t, "in")
		r, settings, address := newBrokerReader(t, s, "f", nil), b.Settings(), broker.AddressKey(queueType)
		create := []string{"secret", "create", "broker", "--from-literal=password=wrong-sesame"}
		for key, value := range settings {
			if key != address && key != "password" && key != "ca" {
				create = append(create, "--from-literal", key+"="+value)
			}
		}
		s.Run(create...)
		s.Try("apply", "-f", stoketest.File(t, "t.yaml", brokerTrigger("f", queueType, in, map[string]string{address: settings[address]}, "secret: broker")))
		shown := r.awaitStatus(v1.ReasonSourceFailed, "certificate")
		s.Run("secret", "update", "broker", "--from-file", stoketest.File(t, "ca", "\uFEFF"+strings.ReplaceAll(settings["ca"], "\n", "\r\n")))
		shown += r.awaitStatus(v1.ReasonSourceFailed, map[string]string{v1.QueueKafka: "username or password", v1.QueueNATS: "Authorization Violation", v1.QueueRabbitMQ: "username or password"}[queueType])
		s.Run("secret", "update", "broker", "--from-file", stoketest.File(t, "password", brokertest.Password+"\r\n"))
		r.awaitStatus(`"status":"True"`)
		s.Run("topic", "publish", in, "--mqtype", queueType, "--data=before")
		r.awaitBodies("before")

		b.Kill()
		shown += r.awaitStatus(v1.ReasonSourceFailed)
		b.Launch()
		r.awaitStatus(`"status":"True"`)
		s.Run("topic", "publish", in, "--mqtype", queueType, "--data=after")
		stoketest.Eventually(t, "it has come", func() bool {
			return slices.ContainsFunc(r.await(2), func(call brokerCall) bool { return call.Body == "after" })
		})
		if shown += s.Log(); strings.Contains(shown, "sesame") {
			t.Errorf("a password is shown in %s", shown)
		}
	}, brokertest.Secure)
}
