package workflow

import (
	"cmp"
	"encoding/json"
	"errors"
	"unicode/utf8"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
)

// This file checks the values that a run stores: inputs, outputs, the data of signals, and the causes of errors.

// maxNesting is how deep a value's lists and objects may be. Python cannot decode much more, and Go cannot decode more than 10,000.
const maxNesting = 500

// checkIncomingValue returns an error unless a value from outside is empty, or is JSON that can be stored. what names the value.
func (e *Engine) checkIncomingValue(what string, value json.RawMessage) error {
	if err := e.Limits.RunValue.Check(int64(len(value))); err != nil {
		return failure.BodyTooLarge.New("%s is %v", what, err)
	}
	if len(value) > 0 && !isJSON(value) {
		return failure.BadRequest.New("%s is not JSON: %v", what, cmp.Or(json.Unmarshal(value, new(any)), errors.New("it is not UTF-8")))
	}
	if isTooDeep(value) {
		return failure.BadRequest.New("%s is nested more than %d deep", what, maxNesting)
	}
	return nil
}

// checkValue returns an error if some valid JSON cannot be stored. what names the value.
func (x *execution) checkValue(what string, value json.RawMessage) *v1.RunError {
	if err := x.Limits.RunValue.Check(int64(len(value))); err != nil {
		return new(newError(v1.ErrorLimitExceeded, "%s is %v; store large data elsewhere, and pass a reference", what, err))
	}
	if isTooDeep(value) {
		return new(newError(v1.ErrorLimitExceeded, "%s is nested more than %d deep", what, maxNesting))
	}
	return nil
}

func isJSON(data []byte) bool { return json.Valid(data) && utf8.Valid(data) }

// isTooDeep reports whether some valid JSON is nested deeper than maxNesting.
func isTooDeep(value json.RawMessage) bool {
	depth, isInString := 0, false
	for i := 0; i < len(value) && depth <= maxNesting; i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			isInString = !isInString
		case isInString:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxNesting
}
