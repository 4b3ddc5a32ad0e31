package client

import (
	"context"
	"net/http"
	"net/url"

	v1 "github.com/stokefn/stoke/api/v1"
)

const tokensPath = "/apis/stoke/v1/tokens"

// CreateToken creates a token with the name and the limits that are set in token. The result includes the token's
// secret. To create, list or revoke tokens, the client's own token must have no limits.
func (c *Client) CreateToken(ctx context.Context, token v1.Token) (v1.Token, error) {
	var created v1.Token
	err := c.call(ctx, http.MethodPost, tokensPath, nil, token, &created)
	return created, err
}

// Tokens lists the tokens that have been created, sorted by name. Their secrets are not included.
func (c *Client) Tokens(ctx context.Context) ([]v1.Token, error) {
	var list itemList[v1.Token]
	err := c.call(ctx, http.MethodGet, tokensPath, nil, nil, &list)
	return list.Items, err
}

// RevokeToken revokes a token. It returns once every router that is connected to the server rejects the token.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, tokensPath+"/"+url.PathEscape(name), nil, nil, nil)
}
