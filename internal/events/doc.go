// Package events has no code. Its folder holds everything that calls a function when no client waits for the response.
//
// Each source of events has a package:
//
//   - async accepts asynchronous calls.
//   - timer fires time triggers.
//   - mq reads topics for message queue triggers.
//   - watch reports changes to resources for watch triggers.
//   - workflow executes the runs of durable workflows, and calls functions for their steps.
//
// The sources share these packages:
//
//   - event defines an event and a dead letter.
//   - delivery calls the function, retries, and keeps dead letters.
//   - queue stores the events that wait for delivery.
//   - oldqueue moves the JetStream queue of an earlier release into that queue.
//   - broker has a driver for each external message broker, such as Kafka.
package events
