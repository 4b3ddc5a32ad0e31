package console

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
)

const (
	// maxStepLines is the number of a step's most recent log lines that a run's page shows.
	maxStepLines = 100
	// maxClockSkew is how far the clock that dates a log line may be behind the clock that dates a run.
	maxClockSkew = time.Minute
)

// A stepLog is the template data for the log lines of one step.
type stepLog struct {
	Lines []logLine
	// HasMore is true if earlier lines are left out because of maxStepLines.
	HasMore bool
	// Sources link to the step's lines on the Logs tab of each function whose log was read.
	Sources []logSource
	// Errors explain why a function's log could not be read.
	Errors []string
}

type logSource struct {
	Function, URL string
}

// fetchStepLog fetches the most recent lines of one step, from the logs of at most two functions.
func (p *runPage) fetchStepLog(step *v1.RunStep) stepLog {
	var log stepLog
	for _, function := range loggingFunctions(p.Run, step) {
		lines, err := p.fetchStepLines(function, step)
		switch {
		case apierrors.IsNotFound(err):
			log.Errors = append(log.Errors, "There is no function named "+function+", so there is no log of it.")
		case err != nil:
			log.Errors = append(log.Errors, formatSentence(err.Error()))
		default:
			log.Lines = append(log.Lines, lines...)
			log.Sources = append(log.Sources, logSource{function, requestLogsURL(p.Run.Namespace, function, step.RequestID)})
		}
	}
	slices.SortStableFunc(log.Lines, func(a, b logLine) int { return a.Time.Compare(b.Time) })
	if excess := len(log.Lines) - maxStepLines; excess > 0 {
		log.Lines = log.Lines[excess:]
		log.HasMore = true
	}
	return log
}

// loggingFunctions returns the functions whose logs may have lines of a step. A call's own lines are in the log of its
// target, but Stoke reports each of its failed attempts in the log of the workflow's function.
func loggingFunctions(run *v1.Run, step *v1.RunStep) []string {
	if step.RequestID == "" {
		return nil
	}
	var functions []string
	if step.Kind == v1.StepCall {
		functions = append(functions, kind.ParseCallee(step.Target).Function)
	}
	if run.Version != "" {
		functions = append(functions, run.Workflow)
	}
	return slices.Compact(functions)
}

func (p *runPage) fetchStepLines(function string, step *v1.RunStep) ([]logLine, error) {
	opts := client.LogOptions{
		RequestID: step.RequestID,
		// Request one extra line, to find out whether the lines are complete.
		Tail: new(maxStepLines + 1),
		// Older lines can only be those of a deleted run that had the same id.
		Since: p.Run.StartedAt.Add(-maxClockSkew),
	}
	var lines []logLine
	for entry, err := range p.api.Logs(p.ctx, p.Run.Namespace, function, opts) {
		if err != nil {
			return nil, err
		}
		line := p.newLogLine(p.Run.Namespace, function, entry)
		line.RequestLogsURL = "" // Every line has the same request id, so the page links to the Logs tab only once.
		lines = append(lines, line)
	}
	return lines, nil
}
