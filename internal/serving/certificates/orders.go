package certificates

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/stokefn/stoke/internal/retry"
)

// orderBackoff spaces the attempts to get a host's first certificate. Let's Encrypt allows a host five failures in a row, and then five an hour.
var orderBackoff = retry.Backoff{First: time.Minute, Max: time.Hour}

// run starts a goroutine for each host, which keeps the host's certificate valid. It returns after ctx has ended.
func (a *acmeHosts) run(ctx context.Context) {
	// Stop waits for certmagic's calls to the authority, which must not delay a reload.
	defer func() { go a.cache.Stop() }()
	var ordering sync.WaitGroup
	defer ordering.Wait()
	for {
		select {
		case <-a.added:
		case <-ctx.Done():
			return
		}
		a.mu.Lock()
		for _, host := range a.byName {
			if host.stopOrdering == nil {
				var needed context.Context
				needed, host.stopOrdering = context.WithCancel(ctx)
				ordering.Go(func() { a.maintain(needed, host) })
			}
		}
		a.mu.Unlock()
	}
}

// maintain tries to get a host's first certificate until it succeeds, and then has the certificate renewed in time. It returns when ctx ends.
func (a *acmeHosts) maintain(ctx context.Context, host *acmeHost) {
	err := a.order(ctx, host.name)
	close(host.firstAttemptEnded)
	for backoff := orderBackoff; err != nil && backoff.Wait(ctx); {
		err = a.order(ctx, host.name)
	}
	// certmagic looks for certificates to renew every ten minutes. That is too late for a certificate
	// that expired while the server was stopped, and for a certificate that is valid only for minutes.
	for certificate := a.certificate(host.name); certificate != nil && ctx.Err() == nil; certificate = a.certificate(host.name) {
		if certificate.NeedsRenewal(a.config) {
			_ = a.cache.RenewManagedCertificates(ctx) // the renewal runs in the background, and onEvent gets its result
		}
		retry.Sleep(ctx, max(certificate.Lifetime()/4, time.Second))
	}
}

// order makes one attempt to get a host's certificate, from the directory if it is stored there, and otherwise from the authority.
func (a *acmeHosts) order(ctx context.Context, name string) error {
	select {
	case a.orders <- struct{}{}:
		defer func() { <-a.orders }()
	case <-ctx.Done():
		return ctx.Err()
	}
	a.deleteIfDamaged(ctx, name)
	err := a.config.ManageSync(ctx, []string{name})
	if ctx.Err() == nil {
		a.recordResult(name, err)
	}
	return err
}

// deleteIfDamaged deletes a host's stored certificate if it cannot be loaded, so that a new certificate is ordered.
// A crash during a renewal can leave the new key beside the old certificate.
func (a *acmeHosts) deleteIfDamaged(ctx context.Context, name string) {
	if a.certificate(name) != nil {
		return
	}
	_, err := a.config.CacheManagedCertificate(ctx, name)
	if err == nil || errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil {
		return
	}
	a.log.Warn("the stored certificate cannot be loaded; getting a new one", "host", name, "error", err)
	_ = a.config.Storage.Delete(ctx, certmagic.StorageKeys.CertsSitePrefix(a.issuer.IssuerKey(), name)) // if this fails, so does the order
}

// onEvent follows what certmagic does. An error from it stops the action that the event announces.
func (a *acmeHosts) onEvent(_ context.Context, event string, details map[string]any) error {
	name, _ := details["identifier"].(string)
	isRenewal, _ := details["renewal"].(bool)
	switch event {
	case "cert_obtaining":
		if _, isFound := a.find(name); !isFound {
			a.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: name}})
			return certmagic.ErrNoRetry{Err: errors.New("no route names the host any more")}
		}
	case "cert_obtained":
		a.log.Info("got a certificate", "host", name, "renewal", isRenewal)
		a.recordResult(name, nil)
	case "cert_failed":
		if err, _ := details["error"].(error); isRenewal {
			a.recordResult(name, err)
		}
	}
	return nil
}

// recordResult records how an attempt to get or renew a host's certificate has ended.
func (a *acmeHosts) recordResult(name string, err error) {
	if err != nil {
		a.log.Warn("cannot get a certificate; trying again later", "host", name, "error", err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if host := a.byName[name]; host != nil {
		host.lastError = err
		a.onChange(slices.Collect(maps.Keys(host.routes))...)
	}
}
