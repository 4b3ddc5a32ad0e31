package statemachine

import (
	"cmp"
	"fmt"
	"strconv"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/resource/docpath"
)

// A fanOut is one visit to a Parallel or a Map.
type fanOut struct {
	*visit
	region string
	// inputs and outputs have an entry for each branch of a Parallel, or for each item of a Map.
	inputs, outputs []any
	// branches holds the flows that have begun.
	branches   []*flow
	endedCount int
	hasFailed  bool
}

// maxFanOutsAtOnce is how many visits to Parallel and Map states can follow each other with no step ending in between.
// A workflow has no more states than this. So more visits mean a loop, in which a branch fails at once and a catch leads back to its state.
const maxFanOutsAtOnce = 100

func (v *visit) beginFanOut() {
	v.recentFanOuts++
	if v.recentFanOuts > maxFanOutsAtOnce {
		v.onEnd(nil, newError(v1.ErrorPermanent, "a branch of state %s keeps failing at once, and a catch leads back to the state", v.name))
		return
	}
	inputs, failure := v.branchInputs()
	if failure != nil {
		v.onEnd(nil, failure)
		return
	}
	v.fanOutCount++
	f := &fanOut{visit: v, region: fmt.Sprintf("%s@%d", v.name, v.fanOutCount), inputs: inputs, outputs: make([]any, len(inputs))}
	if len(inputs) == 0 {
		f.join()
	}
	f.beginBranches()
}

func (v *visit) branchInputs() ([]any, *v1.RunError) {
	input, failure := v.read(v.state.InputPath, v.document)
	if failure != nil {
		return nil, failure
	}
	if v.state.Type == v1.StateParallel {
		var inputs []any
		for range v.state.Branches {
			inputs = append(inputs, input)
		}
		return inputs, nil
	}
	selected, failure := v.read(v.state.ItemsPath, input)
	if failure != nil {
		return nil, failure
	}
	items, isList := selected.([]any)
	if !isList {
		return nil, newError(v1.ErrorPermanent, "state %s needs a list at %s", v.name, v.state.ItemsPath)
	}
	if len(items) > v1.MaxMapItems {
		return nil, newError(v1.ErrorPermanent, "state %s has %d items, and a Map takes at most %d", v.name, len(items), v1.MaxMapItems)
	}
	return items, nil
}

// beginBranches begins as many branches as maxConcurrency allows.
func (f *fanOut) beginBranches() {
	maxConcurrency := cmp.Or(f.state.MaxConcurrency, v1.DefaultMaxConcurrency)
	for !f.hasFailed && len(f.branches) < len(f.inputs) && len(f.branches)-f.endedCount < maxConcurrency {
		index := len(f.branches)
		spec := f.state.Branches[min(index, len(f.state.Branches)-1)].Spec()
		branch := &flow{Machine: f.Machine, states: spec.States, branch: strconv.Itoa(index), region: f.region}
		branch.onEnd = func(document any, failure *v1.RunError) { f.branchEnded(index, document, failure) }
		f.branches = append(f.branches, branch)
		branch.enter(spec.StartAt, f.inputs[index])
	}
}

func (f *fanOut) branchEnded(index int, document any, failure *v1.RunError) {
	if failure != nil {
		f.fail(index, failure)
		return
	}
	f.outputs[index] = document
	f.endedCount++
	if f.endedCount == len(f.inputs) {
		f.join()
	}
	f.beginBranches()
}

// join records the state's result as a step, so that the history shows it.
func (f *fanOut) join() {
	document, failure := f.placeResult(f.outputs)
	if failure != nil {
		f.onEnd(nil, failure)
		return
	}
	options := protocol.Options{Kind: v1.StepJoin, Region: f.region}
	f.beginStep(f.name, options, docpath.Encode(document), func(result protocol.Message) {
		// The engine refuses a document that is too large.
		if result.Error != nil {
			f.onEnd(nil, errorOf(result))
			return
		}
		f.leave(document)
	})
}

// fail abandons the other branches. A catch of the state may name either the branch's own type of error, or BranchFailed.
func (f *fanOut) fail(index int, failure *v1.RunError) {
	f.hasFailed = true
	for _, branch := range f.branches {
		if f.onResult[branch.step] != nil {
			delete(f.onResult, branch.step)
			f.replies = append(f.replies, protocol.Message{Type: protocol.Abandon, Step: branch.step})
		}
	}
	wrapped := newError(v1.ErrorBranchFailed, "branch %d of state %s has failed with %s", index, f.name, failure.Summary())
	wrapped.Cause = docpath.Encode(map[string]any{"branch": strconv.Itoa(index), "errorType": failure.Type, "cause": causeOf(failure)})
	wrapped.FailedStep = failure.FailedStep
	f.catch(wrapped, v1.ErrorBranchFailed, failure.Type)
}
