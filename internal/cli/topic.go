package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
)

func (a *app) topicCommands() *cobra.Command {
	return group("topic", "Publish to topics, and look at them", []string{"topics"}, a.publishCommand(), a.peekCommand())
}

// runOnTopic makes cmd act on a topic, which is named by --topic or an argument.
func (a *app) runOnTopic(cmd *cobra.Command, do func(ctx context.Context, topic string) error) *cobra.Command {
	flag := cmd.Flags().String("topic", "", "the topic, which may also be given as an argument")
	cmd.Args = atMost(1)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		if (len(args) > 0) == (*flag != "") {
			return usagef("give one topic, as an argument or with --topic")
		}
		return do(ctx, append(args, *flag)[0])
	})
	return cmd
}

func (a *app) publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "publish TOPIC", Short: "Publish a message, and print its id",
		Example: `  stoke topic publish orders --data '{"item": 7}'` + "\n  stoke topic publish photos --file cat.jpg --contenttype image/jpeg",
	}
	flags := cmd.Flags()
	data, file := flags.String("data", "", "the message"), flags.StringP("file", "f", "", "a file with the message, or - for stdin")
	contentType := flags.StringP("contenttype", "c", "", "the message's type (default: that of each trigger; also --content-type)")
	queueType := flags.String("mqtype", v1.QueueBuiltIn, "the built-in topics, or the type of a broker that the server is set up with")
	return a.runOnTopic(cmd, func(ctx context.Context, topic string) error {
		body := io.Reader(strings.NewReader(*data))
		switch {
		case flags.Changed("data") == (*file != ""):
			return usagef("give the message with either --data or --file")
		case *file == "-":
			body = os.Stdin
		case *file != "":
			f, err := os.Open(*file)
			if err != nil {
				return pathError(err)
			}
			defer f.Close()
			body = f
		}
		to := v1.TopicReference{MessageQueueType: strings.ToLower(cmp.Or(*queueType, v1.QueueBuiltIn)), Topic: topic}
		if problems := to.Validate(); len(problems) > 0 {
			return problems.ToAggregate()
		}
		publication, err := a.client.PublishMessage(ctx, a.namespace, to, *contentType, body)
		if err != nil {
			return err
		} else if to.MessageQueueType == v1.QueueBuiltIn && publication.Triggers == 0 {
			a.warnf("no trigger reads %s in namespace %s, so no function will get this message; see 'stoke mqtrigger create --help'", topic, a.namespace)
		}
		_, err = fmt.Fprintln(a.out, publication.ID)
		return err
	})
}

var messageColumns = []column[v1.TopicMessage]{
	{"ID", false, func(m v1.TopicMessage) any { return m.ID }},
	{"TYPE", false, func(m v1.TopicMessage) any { return m.ContentType }},
	{"AGE", false, func(m v1.TopicMessage) any { return age(m.Time) }},
	{"SIZE", true, func(m v1.TopicMessage) any { return m.Size }},
	{"PAYLOAD", false, func(m v1.TopicMessage) any { return excerpt(m.Body, 120) }},
}

// excerpt shows the beginning of a body, if it is text.
func excerpt(body []byte, most int) string {
	text := fmt.Sprintf("%.*s", most, body)
	if !utf8.ValidString(text) {
		return "(not text)"
	} else if len(text) < len(body) {
		return text + "…"
	}
	return text
}

func (a *app) peekCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "peek TOPIC", Short: "List the latest messages of a built-in topic", Example: "  stoke topic peek orders --limit 3"}
	limit, output := cmd.Flags().Int("limit", 10, "how many, up to 100"), formatFlag(cmd)
	return a.runOnTopic(cmd, func(ctx context.Context, topic string) error {
		messages, err := a.client.TopicMessages(ctx, a.namespace, topic, *limit)
		if err != nil {
			return err
		}
		return printList(a.out, output, messages, messageColumns)
	})
}
