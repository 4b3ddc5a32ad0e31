package events

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func awaitLag(t *testing.T, stoke *stoketest.Platform, trigger string, lag int) {
	t.Helper()
	stoke.AwaitOutput(fmt.Sprintf(`"lag": %d,`, lag), "mqtrigger", "get", trigger, "-o", "json")
}

func TestABuiltInTopicDeliversToEachOfItsTriggers(t *testing.T) {
	stoke := harness.StartNode(t)
	for _, name := range []string{"ship", "bill", "answers"} {
		stoke.Create(name+".js", harness.Receiver)
	}
	_, stderr, _ := stoke.Try("topic", "publish", "orders", "--data=0")
	stoketest.Contains(t, stderr, "no trigger reads orders")
	stoke.Apply(harness.Manifest("MessageQueueTrigger", "ship", "functionref: {type: name, name: ship}, messageQueueType: statestore, mqtkind: fission, topic: orders, respTopic: shipped, errorTopic: failed") +
		harness.Manifest("MessageQueueTrigger", "bill", "functionref: {name: bill}, topic: orders") +
		harness.Manifest("MessageQueueTrigger", "answers", "functionref: {name: answers}, topic: shipped"))

	stoke.Run("topic", "publish", "orders", "--data={}", "-n", stoke.NewNamespace("other"))
	id := stoke.Run("topic", "publish", "orders", `--data={"item":7}`)
	stoke.Run("topic", "publish", "orders", "--data=second", "--content-type=text/plain")
	for _, name := range []string{"ship", "bill"} {
		got := harness.AwaitDeliveries(t, stoke, name, 2)
		stoketest.Equal(t, "what "+name+" got", got[0].Body+" "+got[1].Body, `{"item":7} second`)
		got[0].ExpectHeaders(t, "content-type", "application/json", "x-fission-mqtrigger-topic", "orders", "ce-id", name+"@"+id, "ce-type", "io.fission.message", "ce-subject", "orders")
	}
	harness.AwaitDeliveries(t, stoke, "ship", 1)[0].ExpectHeaders(t, "x-fission-mqtrigger-resptopic", "shipped", "x-fission-mqtrigger-errortopic", "failed")
	stoketest.Equal(t, "the response", harness.AwaitDeliveries(t, stoke, "answers", 2)[0].Body, `{"got":{"item":7}}`)
	stoketest.Contains(t, stoke.Run("topic", "peek", "orders"), id, `{"item":7}`, "second")
}

func TestAPoisonMessageBlocksNothing(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Receiver)
	stoke.Create("errors.js", strings.Replace(harness.Receiver, "!process.env.FIXED", "false", 1))
	stoke.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in", "--errortopic=failed", "--maxretries=1")
	stoke.Run("mqtrigger", "create", "errors", "--function=errors", "--mqtype=statestore", "--topic=failed")
	messages := []string{`{"fail":500}`, `{"crash":true}`, `{"fail":500,"failures":1}`, `{"last":true}`}
	for _, message := range messages {
		stoke.Run("topic", "publish", "in", "--data", message)
	}

	stoke.AwaitOutput("last", "fn", "log", "f")
	failed := harness.AwaitDeliveries(t, stoke, "errors", 2)
	stoketest.Equal(t, "the error topic", failed[0].Body+failed[1].Body, messages[0]+messages[1])
	failed[0].ExpectHeaders(t, "stoke-error-reason", v1.DeadRetriesExhausted, "stoke-error-message", "the function answered 500: no", "messagesource", "in", "recyclecounter", "2")
	stoketest.Equal(t, "the source", harness.AwaitDeadLetters(t, stoke, "f", 2)[0].Source, "MessageQueueTrigger/f")
	stoke.AwaitOutput("answered 500", "mqtrigger", "list", "-o", "wide")
	awaitLag(t, stoke, "f", 0)
}

func TestParallelismIsBoundedAndTheLagIsShown(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Receiver, "--rpp=100")
	stoke.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in", "--parallelism=3")
	gate := stoke.NewGate(t)
	for range 5 {
		stoke.Run("topic", "publish", "in", `--data={"gate":"`+gate.URL+`"}`)
	}
	awaitLag(t, stoke, "f", 5)
	stoketest.Equal(t, "the calls at once", len(harness.AwaitDeliveries(t, stoke, "f", 3)), 3)
	gate.Open()
	awaitLag(t, stoke, "f", 0)
	stoketest.Equal(t, "the calls in all", len(harness.AwaitDeliveries(t, stoke, "f", 5)), 5)
}

func TestMessagesWaitForBrokenCodeToBeFixed(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", "throw new Error('broken');")
	stoke.Run("mqtrigger", "create", "f", "--function=f", "--mqtype=statestore", "--topic=in")
	stoke.Run("topic", "publish", "in", "--data={}")
	stoke.AwaitOutput("broken", "mqtrigger", "list", "-o", "wide")
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Receiver))
	harness.AwaitDeliveries(t, stoke, "f", 1)[0].ExpectHeaders(t, "x-fission-invocation-attempt", "1")
}
