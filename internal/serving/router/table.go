package router

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
)

// variableEdge is the edge in the tree for a path segment that contains a variable.
// It cannot collide with a literal segment, because no literal segment contains a slash.
const variableEdge = "/"

// maxUnindexedRoutes is how many routes a node holds before it puts further routes in its index. Trying a few routes is quicker than a search.
const maxUnindexedRoutes = 4

// A table is a tree of routes. The first edge from the root is a host name, or "" for routes with no host. Each further edge is a path segment.
// One goroutine changes the table, while any number of goroutines read it without a lock.
// The cost of a lookup or a change does not grow with the number of unrelated routes.
type table struct {
	root node
	// replacements counts how often a route has replaced another.
	replacements atomic.Int64
	// byKey is used only by the goroutine that changes the table.
	byKey map[store.Key]*route
}

type node struct {
	children sync.Map // edge string to *node
	// routes and index hold the routes whose edges end at this node. Every lookup that reaches the node tries all that are in routes.
	routes atomic.Pointer[[]*route]
	index  textIndex
	// routeCount counts the routes at this node and below it. The node is removed when the count reaches zero.
	routeCount int
}

// child returns the node at the end of an edge, or nil.
func (n *node) child(edge string) *node {
	found, _ := n.children.Load(edge)
	child, _ := found.(*node)
	return child
}

// hostEdge returns the edge in the tree for a host, which is the host in lower case without its port.
func hostEdge(host string) string {
	// A colon before the closing bracket is part of an IPv6 address.
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.ToLower(host)
}

// edgesOf returns the edges that lead from the root of the tree to a route's node.
func edgesOf(rt *route) []string {
	edges := []string{hostEdge(rt.spec.Host)}
	for i := range rt.pattern.Len() {
		edge, isLiteral := rt.pattern.Literal(i)
		if !isLiteral {
			edge = variableEdge
		}
		edges = append(edges, edge)
	}
	return edges
}

// put adds a route, or replaces the route that has the same key. It adds the new route before it removes the old route,
// so that a concurrent request that matches both routes always finds a route.
func (t *table) put(rt *route) {
	n := &t.root
	for _, edge := range edgesOf(rt) {
		found, _ := n.children.LoadOrStore(edge, new(node))
		n = found.(*node)
		n.routeCount++
	}
	if len(loadSlice(&n.routes)) >= maxUnindexedRoutes {
		rt.indexKeys = n.index.chooseKeys(rt.pattern)
	}
	for _, key := range rt.indexKeys {
		n.index.add(key, rt)
	}
	if rt.indexKeys == nil {
		appendToSlice(&n.routes, rt)
	}
	if t.byKey[rt.key] != nil {
		t.replacements.Add(1)
		t.remove(rt.key)
	}
	t.byKey[rt.key] = rt
}

// remove deletes the route with a key, if the table has that route, and deletes the nodes that become empty.
func (t *table) remove(key store.Key) {
	rt := t.byKey[key]
	if rt == nil {
		return
	}
	delete(t.byKey, key)
	n := &t.root
	for _, edge := range edgesOf(rt) {
		child := n.child(edge)
		child.routeCount--
		if child.routeCount == 0 {
			n.children.Delete(edge)
		}
		n = child
	}
	for _, key := range rt.indexKeys {
		n.index.remove(key, rt)
	}
	deleteFromSlice(&n.routes, rt)
}

// visitOverlapping calls visit for every route that could match the same request as rt. It may also visit a few routes that could not,
// and may visit a route twice.
func (t *table) visitOverlapping(rt *route, visit func(*route)) {
	edges := edgesOf(rt)
	host := edges[0]
	segments := edges[1:]
	if host != "" {
		t.root.child(host).visitOverlapping(segments, visit)
		t.root.child("").visitOverlapping(segments, visit)
		return
	}
	// A route with no host can overlap the routes of every host.
	for _, hostNode := range t.root.children.Range {
		hostNode.(*node).visitOverlapping(segments, visit)
	}
}

// visitOverlapping visits the node's routes, and the routes below the node that could match the remaining segments. The node may be nil.
func (n *node) visitOverlapping(segments []string, visit func(*route)) {
	if n == nil {
		return
	}
	for _, rt := range loadSlice(&n.routes) {
		visit(rt)
	}
	n.index.visitAll(visit)
	if len(segments) > 0 && segments[0] != variableEdge {
		n.child(segments[0]).visitOverlapping(segments[1:], visit)
		n.child(variableEdge).visitOverlapping(segments[1:], visit)
		return
	}
	// A variable can match any child. If no segment is left, the route may be a prefix, which can match any child too.
	if len(segments) > 0 {
		segments = segments[1:]
	}
	for _, child := range n.children.Range {
		child.(*node).visitOverlapping(segments, visit)
	}
}

// A lookup holds the input and the result of a search for one request's route.
type lookup struct {
	host, method string
	path         pathpattern.Path

	// best is the matching route with the highest precedence, or nil. params holds the values of that route's path variables.
	best   *route
	params []pathpattern.Param
	// allowedMethods collects the methods of the routes that match the request's host and path, but not its method.
	allowedMethods []string
}

// find looks up the route for a request.
func (t *table) find(host, method string, path pathpattern.Path) lookup {
	for {
		// During a replacement, a search can pass the new route's place before it is filled, and the old route's place after it is emptied.
		before := t.replacements.Load()
		found := t.findOnce(host, method, path)
		if t.replacements.Load() == before {
			return found
		}
	}
}

// findOnce searches the table. It tries the routes that have no host only if no route for the request's host matches.
func (t *table) findOnce(host, method string, path pathpattern.Path) lookup {
	l := lookup{host: host, method: method, path: path}
	if edge := hostEdge(host); edge != "" {
		l.search(t.root.child(edge), 0)
	}
	if l.best == nil {
		l.search(t.root.child(""), 0)
	}
	return l
}

// search tries the routes at a node, and then the nodes below it that the request's path leads to.
// depth is the number of path segments that led to the node. The node may be nil.
func (l *lookup) search(n *node, depth int) {
	if n == nil {
		return
	}
	for _, rt := range loadSlice(&n.routes) {
		l.try(rt)
	}
	if !n.index.isEmpty() {
		n.index.visitCandidates(pathpattern.Fold(strings.Join(l.path.Segments, "/")), l.try)
	}
	if depth < len(l.path.Segments) {
		l.search(n.child(l.path.Segments[depth]), depth+1)
		l.search(n.child(variableEdge), depth+1)
	}
}

// try makes a route the lookup's best route, if the route matches the request and has precedence.
func (l *lookup) try(rt *route) {
	params, matchesPath := rt.pattern.Match(l.path)
	switch {
	case !matchesPath || !rt.matchesHost(l.host):
	case !rt.allowsMethod(l.method):
		l.allowedMethods = append(l.allowedMethods, rt.allowedMethods...)
	case l.best == nil || rt.comparePrecedence(l.best, l.method) <= 0:
		l.best = rt
		l.params = params
	}
}
