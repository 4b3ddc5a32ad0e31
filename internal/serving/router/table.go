package router

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
)

// variableEdge leads to the routes that have a variable in a segment. No
// literal segment holds a slash.
const variableEdge = "/"

// A table is a tree of routes by host name and then by path segment. One
// goroutine changes it while any number read it without a lock, and neither a
// lookup nor a change costs more for there being other routes.
type table struct {
	root  node
	byKey map[store.Key]*route
}

type node struct {
	children sync.Map // string to *node
	routes   atomic.Pointer[[]*route]
	count    int // of routes here and below
}

func (n *node) child(edge string) *node {
	found, _ := n.children.Load(edge)
	child, _ := found.(*node)
	return child
}

func (n *node) list() []*route {
	if routes := n.routes.Load(); routes != nil {
		return *routes
	}
	return nil
}

// hostEdge is a host without its port.
func hostEdge(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.ToLower(host)
}

func edges(rt *route) []string {
	path := []string{hostEdge(rt.spec.Host)}
	for i := range rt.pattern.Len() {
		edge, literal := rt.pattern.Literal(i)
		if !literal {
			edge = variableEdge
		}
		path = append(path, edge)
	}
	return path
}

// put adds a route, and then removes the one that it replaces, so that a
// request which both match always finds one.
func (t *table) put(rt *route) {
	n := &t.root
	for _, edge := range edges(rt) {
		found, _ := n.children.LoadOrStore(edge, new(node))
		n = found.(*node)
		n.count++
	}
	n.routes.Store(new(append(slices.Clone(n.list()), rt)))
	t.remove(rt.key)
	t.byKey[rt.key] = rt
}

func (t *table) remove(key store.Key) {
	rt := t.byKey[key]
	if rt == nil {
		return
	}
	delete(t.byKey, key)
	n := &t.root
	for _, edge := range edges(rt) {
		child := n.child(edge)
		if child.count--; child.count == 0 {
			n.children.Delete(edge)
		}
		n = child
	}
	n.routes.Store(new(slices.DeleteFunc(slices.Clone(n.list()), func(other *route) bool { return other == rt })))
}

// around calls visit for each route that might share a request with rt, and for few others.
func (t *table) around(rt *route, visit func(*route)) {
	path := edges(rt)
	if path[0] != "" {
		t.root.child(path[0]).around(path[1:], visit)
		t.root.child("").around(path[1:], visit)
		return
	}
	for _, host := range t.root.children.Range {
		host.(*node).around(path[1:], visit)
	}
}

func (n *node) around(path []string, visit func(*route)) {
	if n == nil {
		return
	}
	for _, rt := range n.list() {
		visit(rt)
	}
	if len(path) > 0 && path[0] != variableEdge {
		n.child(path[0]).around(path[1:], visit)
		n.child(variableEdge).around(path[1:], visit)
		return
	}
	for _, child := range n.children.Range {
		child.(*node).around(path[min(1, len(path)):], visit)
	}
}

// A search finds the route for one request.
type search struct {
	host, method string
	path         pathpattern.Path

	best   *route
	params []pathpattern.Param
	// allowed collects the methods of routes that match in all but the method.
	allowed []string
}

func (t *table) find(host, method string, path pathpattern.Path) search {
	s := search{host: host, method: method, path: path}
	if edge := hostEdge(host); edge != "" {
		s.descend(t.root.child(edge), 0)
	}
	if s.best == nil {
		s.descend(t.root.child(""), 0)
	}
	return s
}

func (s *search) descend(n *node, depth int) {
	if n == nil {
		return
	}
	for _, rt := range n.list() {
		params, ok := rt.pattern.Match(s.path)
		switch {
		case !ok || !rt.servesHost(s.host):
		case !rt.takes(s.method):
			s.allowed = append(s.allowed, rt.taken...)
		case s.best == nil || rt.compare(s.best, s.method) <= 0:
			s.best, s.params = rt, params
		}
	}
	if depth < len(s.path.Segments) {
		s.descend(n.child(s.path.Segments[depth]), depth+1)
		s.descend(n.child(variableEdge), depth+1)
	}
}
