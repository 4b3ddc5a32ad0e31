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

// DefaultEntry is the symbol that is served when a function names none.
const DefaultEntry = "Handler"

const signatures = "func(http.ResponseWriter, *http.Request), the same with a context.Context first, or a variable that is an http.Handler"

// Symbols returns a loader that chooses among a package's exported functions, and
// pointers to its exported variables. With no entry point, an only handler will do.
func Symbols(exported map[string]any) Loader {
	return func(order Order) (http.Handler, error) {
		var handlers []string
		for name, symbol := range exported {
			if _, err := Adapt(name, symbol); err == nil {
				handlers = append(handlers, name)
			}
		}
		slices.Sort(handlers)
		name := order.FunctionName
		if name == "" && len(handlers) == 1 {
			name = handlers[0]
		} else if name == "" {
			name = DefaultEntry
		}
		if symbol, found := exported[name]; found {
			return Adapt(name, symbol)
		} else if len(handlers) > 0 {
			return nil, fmt.Errorf("the package exports no %s; choose one of %s with --entrypoint", name, strings.Join(handlers, ", "))
		}
		return nil, fmt.Errorf("the package exports no %s, which should be a %s; func main is not run, so for a router write var %[1]s = newRouter()", name, signatures)
	}
}

// Adapt makes a handler of a function, or of a pointer to a variable.
func Adapt(name string, symbol any) (http.Handler, error) {
	if _, serves := symbol.(http.Handler); !serves {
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
	return nil, fmt.Errorf("%s is a %T, and should be a %s", name, symbol, signatures)
}
