package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const tokensSecret, tokensItem = ownPrefix + "tokens", "tokens.json"

// Tokens keeps the hashes of tokens in a Secret of the installation's. It implements token.Keeper.
type Tokens struct{ Cluster *Cluster }

// Load returns what was saved, or nothing.
func (t Tokens) Load(ctx context.Context) ([]byte, error) {
	var secret corev1.Secret
	err := t.Cluster.Get(ctx, Secrets.Path(t.Cluster.Namespace, tokensSecret), nil, &secret)
	return secret.Data[tokensItem], ignoreNotFound(err)
}

// Save replaces it.
func (t Tokens) Save(ctx context.Context, data []byte) error {
	return t.Cluster.Apply(ctx, Secrets.Path(t.Cluster.Namespace, tokensSecret), corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: tokensSecret},
		Data: map[string][]byte{tokensItem: data},
	})
}
