// Package statemachine interprets a Workflow resource. To the engine it is a program like a workflow's code: it announces steps,
// and goes on when it gets their results. It does no I/O, and the same results in the same order always give the same steps.
package statemachine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/resource/docpath"
)

// A Machine executes one session of a run.
type Machine struct {
	spec *v1.WorkflowSpec
	// received and stepCount count the messages that the machine has got, and the steps that it has announced.
	received, stepCount int
	// onResult holds what to do with the result of each step that is in progress.
	onResult map[int]func(protocol.Message)
	// fanOutCount counts the visits to Parallel and Map states.
	fanOutCount int
	// recentFanOuts counts those visits since the latest message.
	recentFanOuts int
	replies       []protocol.Message
}

// A flow is one path through some states: the whole workflow, or one branch.
type flow struct {
	*Machine
	states map[string]v1.WorkflowState
	// branch and region are empty for the whole workflow.
	branch, region string
	// step is the number of the flow's latest step.
	step int
	// onEnd is called with the flow's last document, or with its error.
	onEnd func(document any, failure *v1.RunError)
}

// New returns a machine for a valid spec.
func New(spec *v1.WorkflowSpec) *Machine {
	return &Machine{spec: spec, onResult: map[int]func(protocol.Message){}}
}

// Handle takes messages from the engine, and returns the machine's replies.
func (m *Machine) Handle(messages []protocol.Message) []protocol.Message {
	m.replies = nil
	for _, message := range messages {
		m.received++
		m.recentFanOuts = 0
		if message.Type == protocol.Start {
			main := &flow{Machine: m, states: m.spec.States, onEnd: m.end}
			main.enter(m.spec.StartAt, docpath.Decode(message.Input))
		} else if handle := m.onResult[message.Step]; handle != nil {
			delete(m.onResult, message.Step)
			handle(message)
		}
	}
	return append(m.replies, protocol.Message{Type: protocol.Idle, Received: m.received})
}

func (m *Machine) end(document any, failure *v1.RunError) {
	end := protocol.Message{Type: protocol.End, Error: failure}
	if failure == nil {
		end.Output = docpath.Encode(document)
	}
	m.replies = append(m.replies, end)
}

// beginStep announces a step, and has handle called with its result.
func (f *flow) beginStep(name string, options protocol.Options, input json.RawMessage, handle func(protocol.Message)) {
	f.stepCount++
	f.step = f.stepCount
	f.onResult[f.step] = handle
	options.Branch = f.branch
	options.Region = cmp.Or(options.Region, f.region)
	resultCount := f.received - 1 // Every message but the first is a result.
	f.replies = append(f.replies, protocol.Message{Type: protocol.Step, Step: f.step, Name: name, After: resultCount, Input: input, Options: options})
}

// enter executes a state, after it has followed any Choices.
func (f *flow) enter(name string, document any) {
	var choices []string
	for f.states[name].Type == v1.StateChoice {
		// A Choice does not change the document, so a second visit would choose the same way for ever.
		if slices.Contains(choices, name) {
			f.onEnd(nil, newError(v1.ErrorPermanent, "state %s leads back to itself through Choices alone", name))
			return
		}
		choices = append(choices, name)
		next, err := choose(f.states[name], document)
		if err != nil {
			f.onEnd(nil, newError(v1.ErrorInvalidPath, "state %s cannot read a variable: %v", name, err))
			return
		}
		if next == "" {
			f.onEnd(nil, newError(v1.ErrorNoChoiceMatched, "no rule of state %s matches, and it has no default", name))
			return
		}
		name = next
	}

	v := &visit{flow: f, name: name, state: f.states[name], document: document}
	switch v.state.Type {
	case v1.StateTask:
		v.beginTask()
	case v1.StateParallel, v1.StateMap:
		v.beginFanOut()
	case v1.StateWait:
		options := protocol.Options{Kind: v1.StepSleep, Duration: v.state.Duration.Duration.String()}
		f.beginStep(name, options, nil, func(protocol.Message) { v.leave(document) })
	case v1.StateSucceed:
		f.onEnd(document, nil)
	default:
		f.onEnd(nil, newError(v1.ErrorFailState, "the run has reached state %s", name))
	}
}

// A visit is one execution of a state.
type visit struct {
	*flow
	name  string
	state v1.WorkflowState
	// document is the document as the state got it.
	document any
}

func (v *visit) leave(document any) {
	if v.state.End {
		v.onEnd(document, nil)
		return
	}
	v.enter(v.state.Next, document)
}

func (v *visit) beginTask() {
	selected, failure := v.read(v.state.InputPath, v.document)
	if failure != nil {
		v.onEnd(nil, failure)
		return
	}
	var input json.RawMessage
	if selected != nil {
		input = docpath.Encode(selected)
	}
	v.beginStep(v.name, v.taskOptions(), input, func(result protocol.Message) {
		if result.Error != nil {
			v.catch(errorOf(result), result.Error.Type)
			return
		}
		document, failure := v.placeResult(docpath.Decode(result.Output))
		if failure != nil {
			v.catch(failure, failure.Type)
			return
		}
		v.leave(document)
	})
}

func (v *visit) taskOptions() protocol.Options {
	function := v.state.Function
	target := function.Name
	if pin := cmp.Or(function.Version, function.Alias); pin != "" {
		target += ":" + pin
	}
	retry := cmp.Or(v.state.Retry, v.spec.DefaultRetry, &v1.WorkflowRetry{})
	backoff := durationOr(retry.BackoffBase, time.Second)
	jitter := 1.0
	if retry.Jitter != nil && !*retry.Jitter {
		jitter = 0
	}
	return protocol.Options{
		Kind:       v1.StepCall,
		Target:     target,
		Timeout:    durationOr(v.state.Timeout, v1.DefaultTaskTimeout).String(),
		Retries:    new(max(retry.MaxAttempts-1, 0)),
		Backoff:    backoff.String(),
		MaxBackoff: durationOr(retry.BackoffCap, max(backoff, time.Minute)).String(),
		Jitter:     &jitter,
	}
}

func durationOr(d *metav1.Duration, fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return d.Duration
}

// placeResult applies the state's resultPath and outputPath, and returns the document for the next state.
func (v *visit) placeResult(result any) (any, *v1.RunError) {
	document, failure := v.write(v.state.ResultPath, result)
	if failure != nil {
		return nil, failure
	}
	return v.read(v.state.OutputPath, document)
}

func (v *visit) read(path string, document any) (any, *v1.RunError) {
	value, err := parsePath(path).Read(document)
	if err != nil {
		return nil, newError(v1.ErrorInvalidPath, "state %s cannot read %s: %v", v.name, path, err)
	}
	return value, nil
}

func (v *visit) write(path string, value any) (any, *v1.RunError) {
	document, err := parsePath(path).Write(v.document, value)
	if err != nil {
		return nil, newError(v1.ErrorInvalidPath, "state %s cannot write to %s: %v", v.name, path, err)
	}
	return document, nil
}

// catch goes to the state of the first catch that names one of some types. Without such a catch, the flow fails.
func (v *visit) catch(failure *v1.RunError, types ...string) {
	for _, catch := range v.state.Catch {
		if catch.ErrorType != v1.ErrorAll && !slices.Contains(types, catch.ErrorType) {
			continue
		}
		document, writeFailure := v.write(catch.ResultPath, map[string]any{"errorType": failure.Type, "cause": causeOf(failure)})
		if writeFailure != nil {
			v.onEnd(nil, writeFailure)
			return
		}
		v.enter(catch.Next, document)
		return
	}
	v.onEnd(nil, failure)
}

// errorOf returns the error of a step that has failed, with the step's number.
func errorOf(result protocol.Message) *v1.RunError {
	failure := *result.Error
	failure.FailedStep = result.Step
	return &failure
}

// causeOf returns an error's details, or else its message.
func causeOf(failure *v1.RunError) any {
	if failure.Cause == nil {
		return failure.Message
	}
	return docpath.Decode(failure.Cause)
}

func newError(errorType, format string, args ...any) *v1.RunError {
	return &v1.RunError{Type: errorType, Message: fmt.Sprintf(format, args...)}
}

// parsePath parses a path that has been validated.
func parsePath(text string) docpath.Path {
	path, _ := docpath.Parse(text)
	return path
}
