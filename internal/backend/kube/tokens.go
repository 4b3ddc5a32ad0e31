package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	tokensSecret = reservedPrefix + "tokens"
	tokensItem   = "tokens.json"
)

// TokenStore stores the hashes of API tokens in a Secret in the installation's namespace.
// It is the Kubernetes backend's storage for package token.
type TokenStore struct{ Cluster *Cluster }

// Load returns the data that Save last stored, or nil if nothing has been stored.
func (t TokenStore) Load(ctx context.Context) ([]byte, error) {
	var secret corev1.Secret
	err := t.Cluster.Get(ctx, Secrets.Path(t.Cluster.Namespace, tokensSecret), nil, &secret)
	return secret.Data[tokensItem], ignoreNotFound(err)
}

// Save replaces the stored data. It creates the Secret if necessary.
func (t TokenStore) Save(ctx context.Context, data []byte) error {
	return t.Cluster.Apply(ctx, Secrets.Path(t.Cluster.Namespace, tokensSecret), corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: tokensSecret},
		Data:       map[string][]byte{tokensItem: data},
	})
}
