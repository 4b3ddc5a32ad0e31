package cli

import (
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
)

type queueTrigger = *v1.MessageQueueTrigger

var queueTriggerColumns = append([]column[queueTrigger]{
	{"TYPE", false, func(t queueTrigger) any { return t.Spec.MessageQueueType }},
	{"TOPIC", false, func(t queueTrigger) any { return t.Spec.Topic }},
	{"RESPONSE_TOPIC", true, func(t queueTrigger) any { return t.Spec.ResponseTopic }},
	{"ERROR_TOPIC", true, func(t queueTrigger) any { return t.Spec.ErrorTopic }},
	{"SECRET", true, func(t queueTrigger) any { return t.Spec.Secret }},
	{"RETRIES", true, func(t queueTrigger) any { return t.Spec.MaxRetries }},
	{"PARALLELISM", true, func(t queueTrigger) any { return t.Spec.Parallelism }},
}, consumerColumns(func(t queueTrigger) *v1.ConsumerStatus { return &t.Status })...)

func queueTriggerSettings(cmd *cobra.Command) *settings[queueTrigger] {
	type t = queueTrigger
	s := targetSettings[t](cmd)
	s.text("mqtype", "statestore (the built-in topics), kafka (the default), nats-jetstream or rabbitmq", func(t t) *string { return &t.Spec.MessageQueueType })
	s.text("mqtkind", "fission, or keda (a broker's default), which adds the KEDA-* headers", func(t t) *string { return &t.Spec.Kind })
	s.text("topic", "the topic, subject or queue to read", func(t t) *string { return &t.Spec.Topic })
	s.text("resptopic", "where the function's answers go", func(t t) *string { return &t.Spec.ResponseTopic })
	s.text("errortopic", "where the messages that it failed on go", func(t t) *string { return &t.Spec.ErrorTopic })
	s.number("maxretries", "how many more times a message that fails is tried", func(t t) *int { return &t.Spec.MaxRetries })
	s.number("parallelism", "messages to handle at once (default 16, and of a built-in topic 1)", func(t t) *int { return &t.Spec.Parallelism })
	bind(s, "contenttype", s.flags.StringP("contenttype", "c", "", "the type of messages that name none (default application/json)"), func(t t) *string { return &t.Spec.ContentType })
	s.list("metadata", "", "a setting for the broker, as KEY=VALUE; KEY- removes one (repeatable)", func(t t, pairs []string) (err error) {
		t.Spec.Metadata, err = mergePairs(t.Spec.Metadata, pairs)
		return err
	})
	s.text("secret", "a Secret with more settings like those of --metadata", func(t t) *string { return &t.Spec.Secret })

	const keda = "accepted for Fission's sake: there is no KEDA"
	s.optional("pollinginterval", keda, func(t t) **int { return &t.Spec.PollingInterval })
	s.optional("cooldownperiod", keda, func(t t) **int { return &t.Spec.CooldownPeriod })
	s.optional("minreplicacount", keda, func(t t) **int { return &t.Spec.MinReplicaCount })
	s.optional("maxreplicacount", keda, func(t t) **int { return &t.Spec.MaxReplicaCount })
	return s
}

func (a *app) queueTriggerCommands() *cobra.Command {
	return group("mqtrigger", "Manage the topics that functions read", []string{"mqt"}, plainKind[queueTrigger]{
		settings: queueTriggerSettings, columns: queueTriggerColumns, required: []string{"function", "topic"},
		prepare: func(t queueTrigger) { // as Fission's command does
			if t.Spec.MessageQueueType == "" {
				t.Spec.MessageQueueType = v1.QueueKafka
			}
			if t.Spec.Kind == "" && !strings.EqualFold(t.Spec.MessageQueueType, v1.QueueBuiltIn) {
				t.Spec.Kind = "keda"
			}
		},
		create: "  stoke mqtrigger create orders --function ship --mqtype statestore --topic orders\n" +
			"  stoke mqtrigger create clicks --function count --mqtype kafka --topic clicks --metadata bootstrapServers=kafka:9092",
		update: "  stoke mqtrigger update orders --maxretries 3 --errortopic failed-orders",
	}.commands(a)...)
}
