package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/logs/influx"
	"github.com/stokefn/stoke/internal/observe/otlp"
	"github.com/stokefn/stoke/internal/resource/reconcile"
	"github.com/stokefn/stoke/internal/resource/store"
)

// LogsConfig holds the settings for where functions' output is kept, and for how long.
type LogsConfig struct {
	Influx    influx.Config
	Retention time.Duration
}

func (l *LogsConfig) addFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&l.Retention, "log-retention", 7*24*time.Hour, "how long functions' output is kept; with 0, only --max-log-size limits it")
	flags.StringVar(&l.Influx.URL, "log-store", "", "keep functions' output in InfluxDB at http(s)://HOST:PORT/DATABASE, and not in the data directory")
	flags.StringVar(&l.Influx.Username, "log-store-username", "", "the user name for InfluxDB")
	flags.StringVar(&l.Influx.Password, "log-store-password", "",
		"the password for InfluxDB; give it as STOKE_LOG_STORE_PASSWORD, which other users cannot see")
}

// openRecorder opens the log store, and starts the export of logs if that is configured. The data directory must exist.
func (c *Config) openRecorder(ctx context.Context, stops *stopStack) (*logs.Recorder, error) {
	logStore, err := c.openLogStore(ctx)
	if err != nil {
		return nil, err
	}
	stops.addCloser(logStore.Close)
	recorder := logs.NewRecorder(logStore, c.Limits, c.Log)
	recorder.Retention = c.Logs.Retention
	if c.Telemetry.Exports(otlp.Logs) {
		exporter := c.Telemetry.LogExporter(c.Log)
		recorder.OnLine = exporter.Add
		stops.start(exporter.Run)
	}
	return recorder, nil
}

func (c *Config) openLogStore(ctx context.Context) (logs.Store, error) {
	if c.Logs.Retention < 0 {
		return nil, errors.New("--log-retention must not be negative; 0 keeps lines whatever their age")
	}
	if c.Logs.Influx.URL == "" {
		return logs.OpenSQLite(ctx, filepath.Join(c.DataDir, "logs.db"), c.Limits.LogStore.Max, c.Log)
	}
	logStore, err := influx.Open(c.Logs.Influx, c.Limits.LogStore.Max)
	if err != nil {
		return nil, fmt.Errorf("--log-store: %w", err)
	}
	return logStore, nil
}

// newLogPruner returns a controller that deletes the logs of deleted functions.
func (c *control) newLogPruner() func(context.Context) {
	existingFunctions := func() sets.Set[types.UID] {
		existing := sets.New[types.UID]()
		for fn := range c.view.Functions.All() {
			existing.Insert(fn.UID)
		}
		return existing
	}
	loop := reconcile.NewLoop(c.Log, func(ctx context.Context, _ store.Key) error {
		return c.recorder.Prune(ctx, existingFunctions)
	})
	loop.Add(store.Key{})
	c.view.Functions.OnChange(func(_, fn *v1.Function) {
		if fn == nil {
			loop.AddAfter(time.Minute, store.Key{}) // the function's instances may print more while they stop
		}
	})
	return func(ctx context.Context) { loop.Run(ctx, 1) }
}
