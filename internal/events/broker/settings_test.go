package broker_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	_ "github.com/stokefn/stoke/internal/events/broker/drivers"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAKeyHasManySpellingsAndAValueLosesWhatAFileAdds(t *testing.T) {
	for _, key := range []string{"bootstrapServers", "BOOTSTRAP_SERVERS", "bootstrap-servers", "brokerList"} {
		settings := broker.Settings{}
		settings.Set(key, "\uFEFFa:1, b:2\r\n")
		if got := settings.Address(v1.QueueKafka); got != "a:1, b:2" || !broker.KnowsKey(v1.QueueKafka, key) || broker.KnowsKey(v1.QueueNATS, key) {
			t.Errorf("%s gave %q", key, got)
		}
	}
}

func TestTLSIsOnWhenAskedForOrImplied(t *testing.T) {
	for given, want := range map[string]string{
		"":                           "off",
		"tls=Enable":                 "verified",
		"tls=true unsafeSsl=false":   "verified",
		"tls=enable unsafeSsl=true":  "unverified",
		"unsafeSsl=true":             "unverified",
		"tls=disable unsafeSsl=true": "off",
		"tls=false ca=text":          "off",
		"ca=text":                    "ca holds no PEM certificate",
		"cert=text":                  "cert and key: ",
		"tls=yes":                    `tls: want enable or disable, not "yes"`,
		"tls=enable unsafeSsl=1":     `unsafeSsl: want enable or disable, not "1"`,
	} {
		settings := broker.Settings{}
		for pair := range strings.FieldsSeq(given) {
			key, value, _ := strings.Cut(pair, "=")
			settings.Set(key, value)
		}
		got := "off"
		if config, err := settings.TLS(); err != nil {
			got = err.Error()
		} else if config != nil {
			got = map[bool]string{false: "verified", true: "unverified"}[config.InsecureSkipVerify]
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gave %q, want %q", given, got, want)
		}
	}
}

func TestAFlagWinsOverAFileHoweverEachIsSpelled(t *testing.T) {
	defaults := broker.Defaults{
		Given: map[string]string{"kafka.bootstrapServers": "flag", "queue.token": "other"},
		Dir:   stoketest.Dir(t, map[string]string{"KAFKA.BOOTSTRAP_SERVERS": "file", "kafka.password": "\uFEFFword\r\n", "rabbitmq.host": "other", "..data/kafka.password": "mounted"}),
	}
	for range 50 { // Repeat, to catch any dependence on the order of a map's keys.
		if got, err := defaults.For(v1.QueueKafka); err != nil || fmt.Sprint(got) != "map[bootstrapservers:flag password:word]" {
			t.Fatalf("got %v (error: %v)", got, err)
		}
	}
}

func TestAServerSettingThatIsNotKnownIsRefusedWithoutItsValue(t *testing.T) {
	for _, name := range []string{"password", "kafka.natsServer", "redis.password", "queue.sasl"} {
		_, err := broker.Defaults{Given: map[string]string{name: "sesame"}}.For(v1.QueueRabbitMQ)
		if err == nil || !strings.Contains(err.Error(), name+" is not known") || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestAServerCannotNameTheGroupOfItsTriggers(t *testing.T) {
	for _, name := range []string{"kafka.consumerGroup", "KAFKA.CONSUMER_GROUP", "nats-jetstream.consumerGroup", "nats-jetstream.consumer", "nats-jetstream.fissionConsumer"} {
		setting := map[string]string{name: "shared"}
		for _, defaults := range []broker.Defaults{{Given: setting}, {Dir: stoketest.Dir(t, setting)}} {
			// A server makes this same call when it starts, so the setting is refused at startup.
			if _, err := defaults.For(broker.ServerQueue); err == nil || !strings.Contains(err.Error(), name+" cannot be the server's") || !strings.Contains(err.Error(), "--metadata") {
				t.Errorf("%+v gave %v", defaults, err)
			}
		}
	}
}
