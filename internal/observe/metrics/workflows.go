package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

var (
	runsDesc        = describe("workflow_runs_total", "Workflow runs that have ended, by their phase.", "workflow", "phase")
	runSecondsDesc  = describe("workflow_run_seconds_total", "The time from start to end, summed over the runs that have ended.", "workflow")
	runsRunningDesc = describe("workflow_runs_running", "Workflow runs that have not ended, including those that wait.", "workflow")
	runsFailedDesc  = describe("workflow_runs_failed", "Stored workflow runs that have failed or timed out, and can be retried.", "workflow")
	attemptsDesc    = describe("workflow_attempts_total", "Attempts of steps that execute code or call a function.", "workflow", "result")
)

// workflowMetrics holds everything that has been recorded about one workflow.
type workflowMetrics struct {
	runsByPhase                       map[string]int64
	runTime                           time.Duration
	succeededAttempts, failedAttempts int64
}

func (a *Aggregator) updateWorkflow(workflow store.Key, edit func(*workflowMetrics)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.workflows[workflow] == nil {
		a.workflows[workflow] = &workflowMetrics{runsByPhase: map[string]int64{}}
	}
	edit(a.workflows[workflow])
}

// RecordAttempt records that an attempt of one of a workflow's steps has ended.
func (a *Aggregator) RecordAttempt(workflow store.Key, hasSucceeded bool) {
	a.updateWorkflow(workflow, func(metrics *workflowMetrics) {
		if hasSucceeded {
			metrics.succeededAttempts++
		} else {
			metrics.failedAttempts++
		}
	})
}

// RecordRun records that one of a workflow's runs has ended.
func (a *Aggregator) RecordRun(workflow store.Key, phase string, took time.Duration) {
	a.updateWorkflow(workflow, func(metrics *workflowMetrics) {
		metrics.runsByPhase[phase]++
		metrics.runTime += took
	})
}

// forgetWorkflow discards the metrics of a workflow of either form, once it has been deleted.
func (a *Aggregator) forgetWorkflow(old v1.Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.workflows, store.KeyOf(old))
}

func (s *scrape) addWorkflows(a *Aggregator) {
	if a.Workflows == nil {
		return
	}
	for _, workflow := range a.Workflows(s.namespace) {
		namespace, name := workflow.Namespace, workflow.Name
		s.addValue(runsRunningDesc, prometheus.GaugeValue, workflow.Running, namespace, name)
		s.addValue(runsFailedDesc, prometheus.GaugeValue, workflow.Failed, namespace, name)
		a.updateWorkflow(store.Key{Namespace: namespace, Name: name}, func(metrics *workflowMetrics) {
			for _, phase := range []string{v1.RunSucceeded, v1.RunFailed, v1.RunCancelled, v1.RunTimedOut} {
				s.addValue(runsDesc, prometheus.CounterValue, metrics.runsByPhase[phase], namespace, name, strings.ToLower(phase))
			}
			s.addValue(attemptsDesc, prometheus.CounterValue, metrics.succeededAttempts, namespace, name, "success")
			s.addValue(attemptsDesc, prometheus.CounterValue, metrics.failedAttempts, namespace, name, "failure")
			s.metrics = append(s.metrics, prometheus.MustNewConstMetric(runSecondsDesc, prometheus.CounterValue, metrics.runTime.Seconds(), namespace, name))
		})
	}
}
