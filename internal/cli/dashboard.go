package cli

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/outbox/dashboard"
)

func (a *app) dashboard() *cobra.Command {
	var (
		address, user, password string
		hosts                   []string
		config                  = dashboard.Config{Authorize: dashboard.Unprotected}
	)
	cmd := &cobra.Command{Use: "dashboard", Short: "Serve the dashboard", Args: cobra.NoArgs}
	flags := cmd.Flags()
	flags.StringVar(&address, "listen", "127.0.0.1:8686", "the address to listen on; any but loopback needs a password")
	flags.StringVar(&user, "dashboard-user", "admin", "the user to ask for")
	flags.StringVar(&password, "dashboard-password", "", "the password to ask for; better set GORMBOX_DASHBOARD_PASSWORD")
	flags.StringSliceVar(&hosts, "allow-host", nil, "a host name under which it is reached, besides localhost and IP addresses; needs a password")
	flags.BoolVar(&config.HidePayloads, "hide-payloads", false, "leave out payloads, metadata values and the errors of handlers")
	flags.BoolVar(&config.ReadOnly, "read-only", false, "refuse every change")
	cmd.RunE = a.withStore(func(ctx context.Context, store *dialects.Store, _ []string) error {
		bind, err := net.ResolveTCPAddr("tcp", address)
		switch {
		case err != nil:
			return usageError("--listen: %w", err)
		case password != "":
			config.Authorize = dashboard.BasicAuth(user, password)
		case !bind.IP.IsLoopback() || len(hosts) > 0:
			return usageError("others could reach the dashboard there; set GORMBOX_DASHBOARD_PASSWORD, or keep it on 127.0.0.1")
		}
		board, err := dashboard.New(store, config)
		if err != nil {
			return err
		}
		listener, err := net.ListenTCP("tcp", bind)
		if err != nil {
			return err
		}
		go board.Run(ctx)
		fmt.Fprintf(a.stderr, "The dashboard is at http://%s/\n", listener.Addr())
		return serve(ctx, listener, onlyHosts(append(hosts, "localhost"), board))
	})
	return cmd
}
