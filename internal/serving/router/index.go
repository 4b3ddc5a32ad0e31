package router

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/stokefn/stoke/internal/resource/pathpattern"
)

// maxKeyLength limits the length of a key in bytes, and so the work that a search does at each byte of a path.
const maxKeyLength = 16

// A textIndex finds the routes that could match a path, among many routes whose templates differ only inside their variable segments.
// An example is /orders-{id:[0-9]+}.json beside /users-{id:[0-9]+}.json. The table's tree puts all such routes at one node.
//
// Each route is filed under a key, which is a piece of text that a matching path must contain.
// The index is a tree with an edge for each byte of a key. One goroutine changes it, while others read it without a lock.
type textIndex struct {
	// A change replaces these slices whole.
	edges  atomic.Pointer[[]textEdge]
	routes atomic.Pointer[[]*route]
}

type textEdge struct {
	label byte
	to    *textIndex
}

// child returns the node at the end of an edge, or nil.
func (n *textIndex) child(label byte) *textIndex {
	for _, edge := range loadSlice(&n.edges) {
		if edge.label == label {
			return edge.to
		}
	}
	return nil
}

// chooseKeys returns the keys under which to file a route, one for each alternative of one of its pattern's fragments.
// It prefers keys that few routes have yet, and then long keys. It returns nil if the pattern has no fixed text.
func (n *textIndex) chooseKeys(pattern *pathpattern.Pattern) []string {
	var best []string
	var bestCost int
	for _, fragment := range pattern.Fragments() {
		var keys []string
		cost := math.MinInt
		for _, text := range fragment {
			key := n.cheapestKey(text)
			keys = append(keys, key)
			cost = max(cost, n.cost(key))
		}
		if best == nil || cost < bestCost {
			best = keys
			bestCost = cost
		}
	}
	slices.Sort(best)
	return slices.Compact(best)
}

// cheapestKey cuts a text into pieces of the longest length, and returns the piece that makes the best key. The last two pieces may overlap.
func (n *textIndex) cheapestKey(text string) string {
	length := min(len(text), maxKeyLength)
	best := text[:length]
	for end := length; end < len(text); {
		end = min(end+length, len(text))
		if key := text[end-length : end]; n.cost(key) < n.cost(best) {
			best = key
		}
	}
	return best
}

// cost rates a key. Each route that already has the key counts for more than any difference in length.
func (n *textIndex) cost(key string) int {
	for i := 0; i < len(key) && n != nil; i++ {
		n = n.child(key[i])
	}
	sharing := 0
	if n != nil {
		sharing = len(loadSlice(&n.routes))
	}
	return sharing*maxKeyLength - len(key)
}

func (n *textIndex) add(key string, rt *route) {
	if key == "" {
		appendToSlice(&n.routes, rt)
		return
	}
	child := n.child(key[0])
	if child == nil {
		child = &textIndex{}
		appendToSlice(&n.edges, textEdge{label: key[0], to: child})
	}
	child.add(key[1:], rt)
}

// remove takes a route from a key that it was added under, and deletes the nodes that become empty.
func (n *textIndex) remove(key string, rt *route) {
	if key == "" {
		deleteFromSlice(&n.routes, rt)
		return
	}
	child := n.child(key[0])
	child.remove(key[1:], rt)
	if child.isEmpty() {
		deleteFromSlice(&n.edges, textEdge{label: key[0], to: child})
	}
}

func (n *textIndex) isEmpty() bool {
	return len(loadSlice(&n.edges)) == 0 && len(loadSlice(&n.routes)) == 0
}

// visitCandidates calls visit for the routes of each key that is in a path. The path must have been folded by [pathpattern.Fold].
func (n *textIndex) visitCandidates(path string, visit func(*route)) {
	visited := map[*textIndex]bool{}
	for start := range len(path) {
		node := n
		for i := start; i < len(path); i++ {
			if node = node.child(path[i]); node == nil {
				break
			}
			routes := loadSlice(&node.routes)
			if len(routes) == 0 || visited[node] {
				continue
			}
			visited[node] = true
			for _, rt := range routes {
				visit(rt)
			}
		}
	}
}

// visitAll calls visit for every route in the index, once for each of the route's keys.
func (n *textIndex) visitAll(visit func(*route)) {
	for _, rt := range loadSlice(&n.routes) {
		visit(rt)
	}
	for _, edge := range loadSlice(&n.edges) {
		edge.to.visitAll(visit)
	}
}
