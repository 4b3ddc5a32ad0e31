package test

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func awaitLag(t *testing.T, s *stoketest.Platform, trigger string, lag int) {
	t.Helper()
	s.AwaitOutput(fmt.Sprintf(`"lag": %d,`, lag), "mqtrigger", "get", trigger, "-o", "json")
}

func TestABuiltInTopicFeedsEachOfItsTriggers(t *testing.T) {
	s := startNode(t)
	for _, name := range []string{"ship", "bill", "answers"} {
		s.Create(name+".js", receiver)
	}
	_, stderr, _ := s.Try("topic", "publish", "orders", "--data=0")
	stoketest.Contains(t, stderr, "no trigger reads orders")
	s.Apply(manifest("MessageQueueTrigger", "ship", "functionref: {type: name, name: ship}, messageQueueType: statestore, mqtkind: fission, topic: orders, respTopic: shipped, errorTopic: failed") +
		manifest("MessageQueueTrigger", "bill", "functionref: {name: bill}, topic: orders") +
		manifest("MessageQueueTrigger", "answers", "functionref: {name: answers}, topic: shipped"))

	s.Run("topic", "publish", "orders", "--data={}", "-n", s.NewNamespace("other"))
	id := s.Run("topic", "publish", "orders", `--data={"item":7}`)
	s.Run("topic", "publish", "orders", "--data=second", "--content-type=text/plain")
	for _, name := range []string{"ship", "bill"} {
		got := deliveries(t, s, name, 2)
		stoketest.Equal(t, "what "+name+" got", got[0].Body+" "+got[1].Body, `{"item":7} second`)
		got[0].expect(t, "content-type", "application/json", "x-fission-mqtrigger-topic", "orders", "ce-id", name+"@"+id, "ce-type", "io.fission.message", "ce-subject", "orders")
	}
	deliveries(t, s, "ship", 1)[0].expect(t, "x-fission-mqtrigger-resptopic", "shipped", "x-fission-mqtrigger-errortopic", "failed")
	stoketest.Equal(t, "the response", deliveries(t, s, "answers", 2)[0].Body, `{"got":{"item":7}}`)
	stoketest.Contains(t, s.Run("topic", "peek", "orders"), id, `{"item":7}`, "second")
}

func TestAPoisonMessageBlocksNothing(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver)
	s.Create("errors.js", strings.Replace(receiver, "!process.env.MENDED", "false", 1))
	s.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in", "--errortopic=failed", "--maxretries=1")
	s.Run("mqtrigger", "create", "errors", "--function=errors", "--mqtype=statestore", "--topic=failed")
	messages := []string{`{"fail":500}`, `{"crash":true}`, `{"fail":500,"failures":1}`, `{"last":true}`}
	for _, message := range messages {
		s.Run("topic", "publish", "in", "--data", message)
	}

	s.AwaitOutput("last", "fn", "log", "f")
	failed := deliveries(t, s, "errors", 2)
	stoketest.Equal(t, "the error topic", failed[0].Body+failed[1].Body, messages[0]+messages[1])
	failed[0].expect(t, "stoke-error-reason", v1.DeadRetriesExhausted, "stoke-error-message", "the function answered 500: no", "messagesource", "in", "recyclecounter", "2")
	stoketest.Equal(t, "the source", deadLetters(t, s, "f", 2)[0].Source, "MessageQueueTrigger/f")
	s.AwaitOutput("answered 500", "mqtrigger", "list", "-o", "wide")
	awaitLag(t, s, "f", 0)
}

func TestParallelismIsBoundedAndTheLagIsShown(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", receiver, "--rpp=100")
	s.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in", "--parallelism=3")
	g := s.NewGate(t)
	for range 5 {
		s.Run("topic", "publish", "in", `--data={"gate":"`+g.URL+`"}`)
	}
	awaitLag(t, s, "f", 5)
	stoketest.Equal(t, "the calls at once", len(deliveries(t, s, "f", 3)), 3)
	g.Open()
	awaitLag(t, s, "f", 0)
	stoketest.Equal(t, "the calls in all", len(deliveries(t, s, "f", 5)), 5)
}

func TestMessagesWaitForBrokenCodeToBeMended(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", "throw new Error('broken');")
	s.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in")
	s.Run("topic", "publish", "in", "--data={}")
	s.AwaitOutput("broken", "mqtrigger", "list", "-o", "wide")
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", receiver))
	deliveries(t, s, "f", 1)[0].expect(t, "x-fission-invocation-attempt", "1")
}
