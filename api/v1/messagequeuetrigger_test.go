package v1

import "testing"

func TestATriggerCannotAnswerIntoItsOwnWildcard(t *testing.T) {
	for topic, loops := range map[string]bool{">": true, "a.>": true, "a.*.c": true, "a.*": false, "a.b.c.>": false, "b.>": false, "a.b": false} {
		trigger := &MessageQueueTrigger{Spec: MessageQueueTriggerSpec{
			FunctionReference: FunctionReference{Name: "f"},
			MessageQueueType:  QueueNATS,
			Topic:             topic,
			ResponseTopic:     "a.b.c",
		}}
		trigger.Name = "t"
		trigger.Namespace = "default"
		trigger.Default()
		if problems := trigger.Validate(); (len(problems) > 0) != loops {
			t.Errorf("%s gave %v", topic, problems)
		}
	}
}
