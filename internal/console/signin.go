package console

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// SessionLifetime is how long a browser stays signed in. It is also the maximum lifetime of a sign-in link.
const SessionLifetime = 12 * time.Hour

// bearerCredential returns the API token or session secret in a request's Authorization header,
// and reports whether the header uses the Bearer scheme.
func bearerCredential(r *http.Request) (string, bool) {
	return strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// issueTicket responds with a new ticket for a sign-in link. The request must have an API token.
// A session secret is not accepted, because a session could then use tickets to renew itself forever.
func (c *console) issueTicket(w http.ResponseWriter, r *http.Request) {
	lifetime, err := time.ParseDuration(r.URL.Query().Get("life"))
	if err != nil || lifetime <= 0 || lifetime > SessionLifetime {
		writePlainError(w, apierrors.NewBadRequest("the parameter 'life' must be a positive duration of at most 12h, such as 2m"))
		return
	}
	token, _ := bearerCredential(r)
	c.issueCredential(w, r, &c.tickets, token, lifetime)
}

// signIn exchanges the ticket or the API token in the posted form for a new session.
func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	token := strings.TrimSpace(r.PostFormValue("token"))
	if secret := r.PostFormValue("ticket"); secret != "" {
		ticket, ok := c.tickets.remove(secret)
		if !ok {
			writePlainError(w, apierrors.NewUnauthorized("this sign-in link has been used or has expired; run 'stoke console' to get a new link"))
			return
		}
		token = ticket.token
	}
	c.issueCredential(w, r, &c.sessions, token, SessionLifetime)
}

// issueCredential adds a ticket or a session for token to store, and responds with the new secret.
// It responds with an error instead if the API rejects the token.
func (c *console) issueCredential(w http.ResponseWriter, r *http.Request, store *credentialStore, token string, lifetime time.Duration) {
	if _, err := c.newPageRequest(w, r, token); err != nil {
		writePlainError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(http.StatusCreated)
	secret := store.issue(token, lifetime)
	_, _ = io.WriteString(w, secret) // A write fails only if the client has disconnected.
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	secret, _ := bearerCredential(r)
	c.sessions.remove(secret)
	w.WriteHeader(http.StatusNoContent)
}

// requireSession returns a handler that calls handle only if the request has a valid session, and the API
// still accepts the session's token. The request is cancelled when the session expires.
func (c *console) requireSession(handle pageHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		secret, hasSecret := bearerCredential(r)
		if !hasSecret && r.Method != http.MethodPost {
			// The browser is navigating to a page. Serve the shell, whose script repeats the request with the session.
			http.ServeFileFS(w, r, embeddedFiles, "static/shell.html")
			return
		}
		session, ok := c.sessions.find(secret)
		if !ok {
			writePlainError(w, apierrors.NewUnauthorized("the session has ended; sign in again"))
			return
		}
		ctx, cancel := context.WithDeadline(r.Context(), session.expires)
		defer cancel()
		req, err := c.newPageRequest(w, r.WithContext(ctx), session.token)
		if apierrors.IsUnauthorized(err) {
			c.sessions.remove(secret)
			err = apierrors.NewUnauthorized("the token has expired or been revoked; sign in with another token")
		}
		if err != nil {
			writePlainError(w, err)
			return
		}
		if err := handle(req); err != nil {
			req.writeError(err)
		}
	}
}
