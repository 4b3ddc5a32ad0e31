package drivers

import (
	"os"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestEveryDriverIsLinkedIn(t *testing.T) {
	entries, err := os.ReadDir("..")
	stoketest.Must(t, err)
	var packages []string
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != "drivers" && !strings.HasSuffix(entry.Name(), "test") {
			packages = append(packages, entry.Name())
		}
	}
	if len(packages) != len(broker.Types()) {
		t.Errorf("the driver packages are %v, but only %v are registered", packages, broker.Types())
	}
}

func TestTheAPIAcceptsEveryDriversType(t *testing.T) {
	for _, queueType := range broker.Types() {
		topic := v1.TopicReference{MessageQueueType: queueType, Topic: "orders"}
		if problems := topic.Validate(); len(problems) > 0 {
			t.Errorf("add %s to api/v1/messagequeuetrigger.go: %v", queueType, problems)
		}
	}
}
