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

// ServerQueue is the prefix of the settings for the NATS cluster that holds the server's own queue.
// It is used in place of a broker type, as in queue.password.
const ServerQueue = "queue"

// Defaults are the server-wide settings for brokers. Each setting is named TYPE.KEY.
type Defaults struct {
	// Given holds the settings from the server's flags. They override the settings in Dir.
	Given map[string]string
	// Dir is an optional directory with one file for each setting, such as a mounted Secret.
	// It is read again for each new connection.
	Dir string
}

// For returns the settings for one type of broker. It checks the settings of every type,
// and returns an error if any setting is unknown or names a consumer group.
func (d Defaults) For(queueType string) (Settings, error) {
	fromFiles, err := d.readDir()
	if err != nil {
		return nil, fmt.Errorf("--broker-dir: %w", err)
	}
	// Settings from flags come last, so that a flag overrides a file that spells the same key differently.
	names := slices.Concat(slices.Sorted(maps.Keys(fromFiles)), slices.Sorted(maps.Keys(d.Given)))

	settings := Settings{}
	for _, name := range names {
		prefix, key, _ := strings.Cut(strings.ToLower(name), ".")
		isServerQueueKey := prefix == ServerQueue && KnowsKey(v1.QueueNATS, key)
		if !KnowsKey(prefix, key) && !isServerQueueKey {
			return nil, fmt.Errorf("the broker setting %s is not known; want TYPE.KEY, "+
				"such as kafka.bootstrapServers, nats-jetstream.natsServer, rabbitmq.host or queue.password", name)
		}
		// A server-wide group would also break dumps. A dump does not include the server's settings,
		// so a restored Kafka trigger would end up in a different consumer group.
		if containsKey(groupKeys, key) {
			return nil, fmt.Errorf("the broker setting %s cannot be the server's, since all triggers would share that group; "+
				"give it to each with --metadata consumerGroup=NAME", name)
		}
		if prefix == queueType {
			settings.Set(key, cmp.Or(d.Given[name], fromFiles[name]))
		}
	}
	return settings, nil
}

// readDir returns the contents of each file in Dir, by file name.
// It skips names that begin with a dot, such as the ..data link in a mounted Secret.
func (d Defaults) readDir() (map[string]string, error) {
	values := map[string]string{}
	if d.Dir == "" {
		return values, nil
	}
	files, err := os.ReadDir(d.Dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".") {
			continue
		}
		value, err := os.ReadFile(filepath.Join(d.Dir, file.Name()))
		if err != nil {
			return nil, err
		}
		values[file.Name()] = string(value)
	}
	return values, nil
}
