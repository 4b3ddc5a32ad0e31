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
	kind     *kind.Kind
	key      Key
	relation relation
}

// A relation is a way in which one object refers to another.
type relation int

const (
	// uses covers every one of an object's [kind.References].
	uses relation = iota
	// pins covers an object's [kind.PinnedVersions].
	pins
	// ownedBy covers an object's [kind.Owner].
	ownedBy
	// markedBy covers an object's [kind.MarkingRelease]. The name in the key is the release's UID.
	markedBy
	// declaredBy covers an object's [kind.ProjectLabel], and releaseOf covers a release's subject. The name in the key is the subject.
	declaredBy
	releaseOf
)

func indexKeys(obj v1.Object) []indexKey {
	if obj == nil {
		return nil
	}
	var keys []indexKey
	for _, ref := range kind.References(obj) {
		keys = append(keys, indexKey{kind: ref.Kind, key: SameNamespace(obj, ref.Name), relation: uses})
	}
	for _, version := range kind.PinnedVersions(obj) {
		keys = append(keys, indexKey{kind: kind.FunctionVersion, key: SameNamespace(obj, version), relation: pins})
	}
	if owner := kind.Owner(obj); owner != "" {
		keys = append(keys, indexKey{kind: kind.Function, key: SameNamespace(obj, owner), relation: ownedBy})
	}
	if releaseUID := kind.MarkingRelease(obj); releaseUID != "" {
		keys = append(keys, indexKey{kind: kind.Release, key: Key{Name: releaseUID}, relation: markedBy})
	}
	if project := obj.GetLabels()[kind.ProjectLabel]; project != "" && !kind.Of(obj).ServerMade {
		keys = append(keys, indexKey{kind: kind.Release, key: SameNamespace(obj, project), relation: declaredBy})
	}
	if release, isRelease := obj.(*v1.Release); isRelease {
		keys = append(keys, indexKey{kind: kind.Release, key: SameNamespace(obj, release.Spec.Subject), relation: releaseOf})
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
