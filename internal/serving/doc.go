// Package serving has no code. Its folder holds the path of an HTTP request, from a client to an instance of a function.
//
// A request passes through these packages, in order:
//
//  1. listener accepts the connection, and limits how many connections are open.
//  2. router finds the route, and applies the route's rules, such as CORS. A new rule for routes, such as a rate limit, belongs there.
//  3. dispatch chooses a version of the function, and a free slot on one of the version's instances.
//  4. proxy sends the request to that instance, and sends the response back. It buffers large or slow bodies with spool.
package serving
