package admin

import (
	"context"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/stokefn/stoke/internal/backend/kube"
)

// forwardPort forwards a free port on 127.0.0.1 to a pod's port until ctx ends. It returns the local port.
func forwardPort(ctx context.Context, c *Cluster, pod *corev1.Pod, podPort string) (uint16, error) {
	dialer, err := newPortForwardDialer(c.Config, kube.Pods.Path(pod.Namespace, pod.Name, "portforward"))
	if err != nil {
		return 0, err
	}
	addresses := []string{"127.0.0.1"}
	portMappings := []string{"0:" + podPort}
	ready := make(chan struct{})
	forwarder, err := portforward.NewOnAddressesForStreaming(dialer, addresses, portMappings, ctx.Done(), ready, io.Discard, io.Discard)
	if err != nil {
		return 0, err
	}

	failed := make(chan error, 1)
	go func() { failed <- forwarder.ForwardPorts() }()
	select {
	case err := <-failed:
		return 0, err
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return 0, err
	}
	return ports[0].Local, nil
}

// newPortForwardDialer returns a dialer for a pod's portforward path. Like kubectl, it first
// tries a WebSocket, which passes through most proxies, and then falls back to plain SPDY.
func newPortForwardDialer(config *rest.Config, path string) (httpstream.Dialer, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	target := server.JoinPath(path)
	webSocketDialer, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	spdyDialer := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	shouldFallBack := func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}
	return portforward.NewFallbackDialerForStreaming(webSocketDialer, spdyDialer, shouldFallBack), nil
}
