package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/logs/influx"
	"github.com/stokefn/stoke/internal/observe/otlp"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// LogsConfig says where functions' output is kept, and for how long.
type LogsConfig struct {
	// Store has no URL if it is kept in the data directory.
	Store influx.Config
	// Retention is 0 if only size bounds it.
	Retention time.Duration
}

// openLogs returns a recorder, and what closes its store and ends its export. The data directory must exist.
func (c *Config) openLogs(ctx context.Context) (recorder *logs.Recorder, closeStore func() error, err error) {
	var store logs.Store
	if c.Logs.Retention < 0 {
		err = errors.New("--log-retention must not be negative; 0 keeps lines whatever their age")
	} else if c.Logs.Store.URL == "" {
		store, err = logs.OpenSQLite(ctx, filepath.Join(c.DataDir, "logs.db"), c.Limits.LogStore.Max, c.Log)
	} else if store, err = influx.Open(c.Logs.Store, c.Limits.LogStore.Max); err != nil {
		err = fmt.Errorf("--log-store: %w", err)
	}
	if err != nil {
		return nil, nil, err
	}
	recorder = logs.NewRecorder(store, c.Limits, c.Log)
	recorder.Retention = c.Logs.Retention
	if !c.Telemetry.Exports(otlp.Logs) {
		return recorder, store.Close, nil
	}
	exporter := c.Telemetry.LogExporter(c.Log)
	recorder.OnLine = exporter.Add
	stop := start(exporter.Run)
	return recorder, func() error { stop(); return store.Close() }, nil
}

func (c *control) checkLogs(ctx context.Context) v1.Check {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // a silent store must leave time for the other checks
	defer cancel()
	return condition.Check("logs", "can be read", c.recorder.Check(ctx))
}
