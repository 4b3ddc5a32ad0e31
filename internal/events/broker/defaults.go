package broker

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Queue stands in the place of a type for the settings of the server's own NATS cluster.
const Queue = "queue"

// Defaults are the server's settings for brokers, each named TYPE.KEY.
type Defaults struct {
	Given map[string]string
	// Dir, if set, has a file for each, as a mounted Secret does. It is read for each connection, and Given wins.
	Dir string
}

// For returns the settings for a type of queue. It fails if any setting, of any type, is not known or names a group.
func (d Defaults) For(queueType string) (Settings, error) {
	filed := map[string]string{}
	if d.Dir != "" {
		files, err := os.ReadDir(d.Dir)
		if err != nil {
			return nil, fmt.Errorf("--broker-dir: %w", err)
		}
		for _, file := range slices.DeleteFunc(files, func(f os.DirEntry) bool { return f.Name()[0] == '.' }) {
			value, err := os.ReadFile(filepath.Join(d.Dir, file.Name()))
			if err != nil {
				return nil, fmt.Errorf("--broker-dir: %w", err)
			}
			filed[file.Name()] = string(value)
		}
	}

	settings := Settings{}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(filed)), slices.Sorted(maps.Keys(d.Given))) {
		prefix, key, _ := strings.Cut(strings.ToLower(name), ".")
		if !Reads(prefix, key) && (prefix != Queue || !Reads(v1.QueueNATS, key)) {
			return nil, fmt.Errorf("the broker setting %s is not known; want TYPE.KEY, such as kafka.bootstrapServers, nats-jetstream.natsServer, rabbitmq.host or queue.password", name)
		}
		// A dump cannot see the server's settings, and would move a Kafka trigger out of such a group.
		if isAmong(key, groupKeys) {
			return nil, fmt.Errorf("the broker setting %s cannot be the server's, since all triggers would share that group; give it to each with --metadata consumerGroup=NAME", name)
		}
		if prefix == queueType {
			settings.Set(key, cmp.Or(d.Given[name], filed[name]))
		}
	}
	return settings, nil
}
