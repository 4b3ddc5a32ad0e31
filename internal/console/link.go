package console

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stokefn/stoke/client"
)

const maxTicketResponseBytes = 1 << 10

// SignInLink returns a URL that signs a browser in to the console with the token in config. The link works
// only once, and expires after lifetime. It opens the function's page, or the overview if function is empty.
func SignInLink(ctx context.Context, config client.Config, namespace, function string, lifetime time.Duration) (string, error) {
	server := strings.TrimRight(config.Server, "/")
	ticket, err := requestTicket(ctx, config, server, lifetime)
	if err != nil {
		return "", err
	}
	path := rootPath
	if function != "" {
		path = functionPath(namespace, function)
	}
	return server + path + "#ticket=" + url.QueryEscape(ticket), nil
}

// requestTicket requests a sign-in ticket for the token in config from the console at the URL server.
func requestTicket(ctx context.Context, config client.Config, server string, lifetime time.Duration) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, server+rootPath+"tickets?life="+lifetime.String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+config.Token)
	transport := cmp.Or(config.Transport, http.DefaultTransport)
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxTicketResponseBytes))
	if err != nil {
		return "", err
	}
	switch resp.StatusCode {
	case http.StatusCreated:
		return string(body), nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return "", fmt.Errorf("%s refused the token: %s", server, strings.TrimSpace(string(body)))
	default:
		return "", fmt.Errorf("%s did not create a sign-in link for its console (%s); the server may be older than this command", server, resp.Status)
	}
}
