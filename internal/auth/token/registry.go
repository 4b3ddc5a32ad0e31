package token

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/stokefn/stoke/api/v1"
)

const (
	// ownName is that of the server's own token, which cannot be revoked.
	ownName = "admin"
	// prefix lets people and scanners tell a token when they see one.
	prefix = "stoke_"
	// most keeps the list within what a Secret holds.
	most = 2000
	// format numbers what is saved. A release that changes its meaning raises it.
	format = 1
)

var resource = schema.GroupResource{Resource: "tokens"}

// A Keeper is where the list of tokens lasts.
type Keeper interface {
	// Load returns what was saved, or nothing.
	Load(ctx context.Context) ([]byte, error)
	Save(ctx context.Context, data []byte) error
}

type saved struct {
	Format int     `json:"format"`
	Tokens []Grant `json:"tokens"`
}

// A Registry is the leader's list of tokens. Its errors are Kubernetes'.
type Registry struct {
	Set
	keeper   Keeper
	own      Grant
	announce func([]Grant)

	mu     sync.Mutex
	grants []Grant
}

// Open reads the list. The server's own token counts too, and announce is given
// them all now and after each change.
func Open(ctx context.Context, keeper Keeper, own string, announce func([]Grant)) (*Registry, error) {
	var list saved
	data, err := keeper.Load(ctx)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &list)
	}
	if list.Format > format {
		err = fmt.Errorf("they were written by a newer Stoke (format %d; this one reads up to %d): upgrade Stoke", list.Format, format)
	}
	if err != nil {
		return nil, fmt.Errorf("read the tokens: %w", err)
	}
	r := &Registry{keeper: keeper, own: Grant{v1.Token{Name: ownName, Access: v1.AccessFull}, hash(own)}, announce: announce}
	r.adopt(list.Tokens)
	return r, nil
}

func (r *Registry) adopt(grants []Grant) {
	r.grants = grants
	all := append(slices.Clone(grants), r.own)
	r.Replace(all)
	r.announce(all)
}

func (r *Registry) saveLocked(ctx context.Context, grants []Grant) error {
	data, err := json.MarshalIndent(saved{format, grants}, "", "  ")
	if err == nil {
		err = r.keeper.Save(context.WithoutCancel(ctx), data) // one that was cut short might have happened
	}
	if err != nil {
		return fmt.Errorf("save the tokens: %w", err)
	}
	r.adopt(grants)
	return nil
}

// List returns the tokens that have been made, by name.
func (r *Registry) List() (tokens []v1.Token) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.grants {
		tokens = append(tokens, g.Token)
	}
	slices.SortFunc(tokens, func(a, b v1.Token) int { return cmp.Compare(a.Name, b.Name) })
	return tokens
}

// Create makes a token like t, and returns it with its secret.
func (r *Registry) Create(ctx context.Context, t v1.Token) (v1.Token, error) {
	t.Access, t.Created, t.Secret = cmp.Or(t.Access, v1.AccessFull), time.Now().UTC().Truncate(time.Second), ""
	r.mu.Lock()
	defer r.mu.Unlock()
	if why := r.objectionLocked(t); why != "" {
		return v1.Token{}, apierrors.NewBadRequest(why)
	}
	if t.Name == ownName || r.indexLocked(t.Name) >= 0 {
		return v1.Token{}, apierrors.NewAlreadyExists(resource, t.Name)
	}
	secret := prefix + rand.Text()
	if err := r.saveLocked(ctx, append(slices.Clone(r.grants), Grant{t, hash(secret)})); err != nil {
		return v1.Token{}, err
	}
	t.Secret = secret
	return t, nil
}

func (r *Registry) objectionLocked(t v1.Token) string {
	switch {
	case len(validation.IsDNS1123Subdomain(t.Name)) > 0 || len(t.Name) > 63:
		return fmt.Sprintf("%q cannot be a token's name: use up to 63 lower-case letters, digits, '-' and '.'", t.Name)
	case t.Namespace != "" && len(validation.IsDNS1123Label(t.Namespace)) > 0:
		return fmt.Sprintf("%q cannot be a namespace: use lower-case letters, digits and '-'", t.Namespace)
	case t.Access != v1.AccessFull && t.Access != v1.AccessRead && t.Access != v1.AccessCall:
		return fmt.Sprintf("a token's access is %s, %s or %s, not %q", v1.AccessFull, v1.AccessRead, v1.AccessCall, t.Access)
	case !t.Expires.IsZero() && t.Expires.Before(time.Now()):
		return "the token would have expired already"
	case len(r.grants) >= most:
		return fmt.Sprintf("there are %d tokens, which is the most; revoke some", most)
	}
	return ""
}

func (r *Registry) indexLocked(name string) int {
	return slices.IndexFunc(r.grants, func(g Grant) bool { return g.Name == name })
}

// Revoke ends a token.
func (r *Registry) Revoke(ctx context.Context, name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := r.indexLocked(name)
	if i < 0 {
		return apierrors.NewNotFound(resource, name)
	}
	return r.saveLocked(ctx, slices.Delete(slices.Clone(r.grants), i, i+1))
}
