//go:build go1.22

package host

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// DefaultEntry is the name of the symbol that is served if a function has no entry point.
const DefaultEntry = "Handler"

// handlerSignatures describes the types that [Adapt] accepts, for error messages.
const handlerSignatures = "func(http.ResponseWriter, *http.Request), the same with a context.Context first, or a variable that is an http.Handler"

// Symbols returns a loader that looks up the entry point among a package's exported symbols.
// The map holds the package's functions, and pointers to its variables, by name.
// If there is no entry point and the package exports exactly one handler, the loader chooses that handler.
func Symbols(exported map[string]any) Loader {
	return func(request LoadRequest) (http.Handler, error) {
		handlers := handlerNames(exported)
		name := request.FunctionName
		if name == "" {
			name = DefaultEntry
			if len(handlers) == 1 {
				name = handlers[0]
			}
		}
		if symbol, found := exported[name]; found {
			return Adapt(name, symbol)
		}
		if len(handlers) > 0 {
			return nil, fmt.Errorf("the package exports no %s; choose one of %s with --entrypoint", name, strings.Join(handlers, ", "))
		}
		return nil, fmt.Errorf("the package exports no %s, which should be a %s; add one, or a func main that listens on $PORT", name, handlerSignatures)
	}
}

// handlerNames returns the sorted names of the symbols that can serve requests.
func handlerNames(exported map[string]any) []string {
	var names []string
	for name, symbol := range exported {
		if _, err := Adapt(name, symbol); err == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Adapt converts a function, or a pointer to a variable, to an HTTP handler. The name is used only in errors.
func Adapt(name string, symbol any) (http.Handler, error) {
	if _, isHandler := symbol.(http.Handler); !isHandler {
		if pointer := reflect.ValueOf(symbol); pointer.Kind() == reflect.Pointer {
			if pointer.Elem().IsZero() {
				return nil, fmt.Errorf("%s has no value", name)
			}
			symbol = pointer.Elem().Interface()
		}
	}
	switch f := symbol.(type) {
	case http.Handler:
		return f, nil
	case func(http.ResponseWriter, *http.Request):
		return http.HandlerFunc(f), nil
	case func(context.Context, http.ResponseWriter, *http.Request):
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f(r.Context(), w, r) }), nil
	}
	return nil, fmt.Errorf("%s is a %T, and should be a %s", name, symbol, handlerSignatures)
}
