package client

import (
	"context"
	"net/http"
	"net/url"

	v1 "github.com/stokefn/stoke/api/v1"
)

const tokensPath = "/apis/stoke/v1/tokens"

// CreateToken makes a token with a name and any limits, and returns it with its
// secret. Only a token that has no limit can manage tokens.
func (c *Client) CreateToken(ctx context.Context, token v1.Token) (v1.Token, error) {
	var made v1.Token
	err := c.call(ctx, http.MethodPost, tokensPath, nil, token, &made)
	return made, err
}

// Tokens lists those that have been made, by name, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]v1.Token, error) {
	var list items[v1.Token]
	err := c.call(ctx, http.MethodGet, tokensPath, nil, nil, &list)
	return list.Items, err
}

// RevokeToken returns once no router in contact with the server takes a token.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, tokensPath+"/"+url.PathEscape(name), nil, nil, nil)
}
