// Package observe has no code. Its folder holds what tells users how their functions are doing.
//
//   - logs captures and stores the output of functions.
//   - meter counts calls in each process that dispatches them.
//   - metrics adds up those counts, for Prometheus, the console and canaries.
//   - health rates an object, from its status and its recent calls.
//   - otlp exports traces and logs to an OpenTelemetry collector.
package observe
