// Package events tests calls that no client waits for: asynchronous calls, timers, topics, message brokers and watches,
// with their retries and dead letters.
package events
