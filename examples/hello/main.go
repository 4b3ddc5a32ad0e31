// Hello is an example function. It responds with a greeting for the name in the ?name= query parameter.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net/http"
)

// Handler is called for each request.
func Handler(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.URL.Query().Get("name"), "world")
	log.Printf("greeting %s", name)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "Hello, %s!\n", name)
}
