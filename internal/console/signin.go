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

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/client"
)

// SessionLife is how long a browser stays signed in, and the longest that a ticket can last.
const SessionLife = 12 * time.Hour

// Link returns a URL that signs one browser in with a client's token, if it is opened within
// a time. It leads to a function's page, or with no function to the overview.
func Link(ctx context.Context, config client.Config, namespace, function string, within time.Duration) (string, error) {
	server := strings.TrimRight(config.Server, "/")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, server+root+"tickets?life="+within.String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+config.Token)
	resp, err := cmp.Or(config.Transport, http.DefaultTransport).RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	ticket, err := io.ReadAll(io.LimitReader(resp.Body, 1<<10))
	switch {
	case err != nil:
		return "", err
	case resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusForbidden:
		return "", fmt.Errorf("%s refused the token: %s", server, strings.TrimSpace(string(ticket)))
	case resp.StatusCode != http.StatusCreated:
		return "", fmt.Errorf("%s gave no ticket for its console (%s); is it older than this command?", server, resp.Status)
	}
	page := root
	if function != "" {
		page = functionPath(namespace, function)
	}
	return server + page + "#ticket=" + url.QueryEscape(string(ticket)), nil
}

func bearerOf(r *http.Request) (string, bool) {
	return strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// issueTicket takes a token and not a session, which could otherwise renew itself for ever.
func (c *console) issueTicket(w http.ResponseWriter, r *http.Request) {
	life, err := time.ParseDuration(r.URL.Query().Get("life"))
	if err != nil || life <= 0 || life > SessionLife {
		refuse(w, apierrors.NewBadRequest("a ticket's life must be a duration such as 2m, of up to 12h"))
		return
	}
	token, _ := bearerOf(r)
	c.issue(w, r, &c.tickets, token, life)
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	token := strings.TrimSpace(r.PostFormValue("token"))
	if ticket := r.PostFormValue("ticket"); ticket != "" {
		found, ok := c.tickets.take(ticket)
		if !ok {
			refuse(w, apierrors.NewUnauthorized("that link has been used or has expired; run 'stoke console' for another"))
			return
		}
		token = found.token
	}
	c.issue(w, r, &c.sessions, token, SessionLife)
}

// issue answers with a pass, if the API takes its token.
func (c *console) issue(w http.ResponseWriter, r *http.Request, from *passes, token string, life time.Duration) {
	if _, err := c.newVisit(w, r, token); err != nil {
		refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, from.issue(token, life)) // the browser may have gone
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	session, _ := bearerOf(r)
	c.sessions.take(session)
	w.WriteHeader(http.StatusNoContent)
}

// signedIn runs a handler for a session whose token the API still takes. A browser that has come for a page gets the shell.
func (c *console) signedIn(handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		secret, given := bearerOf(r)
		if !given && r.Method != http.MethodPost {
			http.ServeFileFS(w, r, files, "static/shell.html")
			return
		}
		session, ok := c.sessions.find(secret)
		if !ok {
			refuse(w, apierrors.NewUnauthorized("the session has ended; sign in again"))
			return
		}
		ctx, cancel := context.WithDeadline(r.Context(), session.expires)
		defer cancel()
		v, err := c.newVisit(w, r.WithContext(ctx), session.token)
		if apierrors.IsUnauthorized(err) {
			c.sessions.take(secret)
			err = apierrors.NewUnauthorized("the token has expired or been revoked; sign in with another")
		}
		if err != nil {
			refuse(w, err)
		} else if err := handle(v); err != nil {
			v.fail(err)
		}
	}
}
