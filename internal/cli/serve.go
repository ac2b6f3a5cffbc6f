package cli

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// serve answers requests until ctx ends.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// onlyHosts keeps out a page whose own name has been pointed at this address.
func onlyHosts(names []string, next http.Handler) http.Handler {
	hostname := func(host string) string { return strings.ToLower((&url.URL{Host: strings.TrimSpace(host)}).Hostname()) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := hostname(r.Host)
		if _, err := netip.ParseAddr(host); err != nil && !slices.ContainsFunc(names, func(name string) bool { return hostname(name) == host }) {
			http.Error(w, "This host name is not allowed; add it with --allow-host.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}
