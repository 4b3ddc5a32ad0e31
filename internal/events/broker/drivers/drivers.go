// Package drivers links every broker driver into a program. Import it for that effect alone.
package drivers

import (
	_ "github.com/stokefn/stoke/internal/events/broker/jetstream" // registers nats-jetstream
	_ "github.com/stokefn/stoke/internal/events/broker/kafka"     // registers kafka
	_ "github.com/stokefn/stoke/internal/events/broker/rabbitmq"  // registers rabbitmq
)
