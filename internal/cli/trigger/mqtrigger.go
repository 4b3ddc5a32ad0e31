package trigger

import (
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/events/broker"
)

type messageQueueTrigger = *v1.MessageQueueTrigger

var messageQueueColumns = append([]command.Column[messageQueueTrigger]{
	command.NewColumn("TYPE", func(t messageQueueTrigger) any { return t.Spec.MessageQueueType }),
	command.NewColumn("TOPIC", func(t messageQueueTrigger) any { return t.Spec.Topic }),
	command.NewWideColumn("RESPONSE_TOPIC", func(t messageQueueTrigger) any { return t.Spec.ResponseTopic }),
	command.NewWideColumn("ERROR_TOPIC", func(t messageQueueTrigger) any { return t.Spec.ErrorTopic }),
	command.NewWideColumn("SECRET", func(t messageQueueTrigger) any { return t.Spec.Secret }),
	command.NewWideColumn("RETRIES", func(t messageQueueTrigger) any { return t.Spec.MaxRetries }),
	command.NewWideColumn("PARALLELISM", func(t messageQueueTrigger) any { return t.Spec.Parallelism }),
}, consumerColumns(func(t messageQueueTrigger) *v1.ConsumerStatus { return &t.Status })...)

func addMessageQueueSettings(cmd *cobra.Command) *command.Settings[messageQueueTrigger] {
	type trigger = messageQueueTrigger
	s := addTargetSettings[trigger](cmd)
	s.String("mqtype", "statestore for the built-in topics, or the type of a broker: "+english.WordSeries(broker.Types(), "or")+" (default kafka)",
		func(t trigger) *string { return &t.Spec.MessageQueueType })
	s.String("mqtkind", "fission, or keda to add the KEDA-* headers (default keda for a broker)", func(t trigger) *string { return &t.Spec.Kind })
	s.String("topic", "the topic, subject or queue to read", func(t trigger) *string { return &t.Spec.Topic })
	s.String("resptopic", "the topic that receives the function's responses", func(t trigger) *string { return &t.Spec.ResponseTopic })
	s.String("errortopic", "the topic that receives messages that the function failed to handle", func(t trigger) *string { return &t.Spec.ErrorTopic })
	s.Int("maxretries", "how many times to retry a failed message", func(t trigger) *int { return &t.Spec.MaxRetries })
	s.Int("parallelism", "how many messages to handle at once (default 16, or 1 for a built-in topic)", func(t trigger) *int { return &t.Spec.Parallelism })
	command.Bind(s, "contenttype", s.Flags.StringP("contenttype", "c", "", "the content type of messages that have none (default application/json)"),
		func(t trigger) *string { return &t.Spec.ContentType })
	s.List("metadata", "", "a setting for the broker, as KEY=VALUE; KEY- removes one (repeatable)", func(t trigger, pairs []string) (err error) {
		t.Spec.Metadata, err = command.MergePairs(t.Spec.Metadata, pairs)
		return err
	})
	s.String("secret", "a Secret that holds more broker settings, with the same keys as --metadata", func(t trigger) *string { return &t.Spec.Secret })

	const keda = "has no effect, because Stoke does not use KEDA; accepted for compatibility with Fission"
	s.OptionalInt("pollinginterval", keda, func(t trigger) **int { return &t.Spec.PollingInterval })
	s.OptionalInt("cooldownperiod", keda, func(t trigger) **int { return &t.Spec.CooldownPeriod })
	s.OptionalInt("minreplicacount", keda, func(t trigger) **int { return &t.Spec.MinReplicaCount })
	s.OptionalInt("maxreplicacount", keda, func(t trigger) **int { return &t.Spec.MaxReplicaCount })
	return s
}

// NewMessageQueueCommand returns the mqtrigger group.
func NewMessageQueueCommand(a *command.App) *cobra.Command {
	verbs := command.Verbs[messageQueueTrigger]{
		Settings:      addMessageQueueSettings,
		Columns:       messageQueueColumns,
		RequiredFlags: []string{"function", "topic"},
		SetDefaults:   setMessageQueueDefaults,
		CreateExample: "  stoke mqtrigger create orders --function ship --mqtype statestore --topic orders\n" +
			"  stoke mqtrigger create clicks --function count --mqtype kafka --topic clicks --metadata bootstrapServers=kafka:9092",
		UpdateExample: "  stoke mqtrigger update orders --maxretries 3 --errortopic failed-orders",
	}
	return command.NewGroup("mqtrigger", "Manage message queue triggers, which call a function for each message", []string{"mqt"}, verbs.Commands(a)...)
}

// setMessageQueueDefaults gives a new trigger the same defaults as Fission's CLI does.
func setMessageQueueDefaults(t messageQueueTrigger) {
	if t.Spec.MessageQueueType == "" {
		t.Spec.MessageQueueType = v1.QueueKafka
	}
	if t.Spec.Kind == "" && !strings.EqualFold(t.Spec.MessageQueueType, v1.QueueBuiltIn) {
		t.Spec.Kind = "keda"
	}
}
