package store

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A referenceIndex finds the objects of one mirror that refer to a given object.
type referenceIndex struct {
	mu    sync.Mutex
	users map[indexKey]sets.Set[Key]
}

// An indexKey identifies an object that other objects refer to.
type indexKey struct {
	kind *kind.Kind
	key  Key
	// pinned selects only the objects that have the version among their [kind.PinnedVersions].
	pinned bool
}

func indexKeys(obj v1.Object) []indexKey {
	if obj == nil {
		return nil
	}
	var keys []indexKey
	for _, ref := range kind.References(obj) {
		keys = append(keys, indexKey{kind: ref.Kind, key: SameNamespace(obj, ref.Name)})
	}
	for _, version := range kind.PinnedVersions(obj) {
		keys = append(keys, indexKey{kind: kind.FunctionVersion, key: SameNamespace(obj, version), pinned: true})
	}
	return keys
}

// update replaces the references of an object's old state with those of its current state. Either state may be nil.
func (index *referenceIndex) update(old, current v1.Object) {
	index.mu.Lock()
	defer index.mu.Unlock()
	for _, used := range indexKeys(old) {
		index.users[used].Delete(KeyOf(old))
		if index.users[used].Len() == 0 {
			delete(index.users, used)
		}
	}
	for _, used := range indexKeys(current) {
		if index.users[used] == nil {
			index.users[used] = sets.New[Key]()
		}
		index.users[used].Insert(KeyOf(current))
	}
}

func (index *referenceIndex) usersOf(used indexKey) []Key {
	index.mu.Lock()
	defer index.mu.Unlock()
	return slices.Collect(maps.Keys(index.users[used]))
}

func (index *referenceIndex) hasUsers(used indexKey) bool {
	index.mu.Lock()
	defer index.mu.Unlock()
	return len(index.users[used]) > 0
}
