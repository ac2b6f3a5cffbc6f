package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sync/errgroup"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox/telemetry"
	"github.com/gormbox/gormbox/watermilladapter"
)

const defaultMetricsAddress = "127.0.0.1:9464"

func (a *app) forward() *cobra.Command {
	var (
		address            string
		brokerURLs, routes []string
		config             watermilladapter.Config
		cloudEvents        watermilladapter.CloudEvents
	)
	cmd := &cobra.Command{
		Use: "forward", Short: "Deliver events to a broker, until SIGTERM", Args: cobra.NoArgs,
		Example: "  gormbox forward --database postgres://app@localhost/shop --broker amqp://localhost\n" +
			"  gormbox forward --database postgres://app@localhost/shop --broker local://",
	}
	flags, relay := cmd.Flags(), &config.Relay
	flags.StringArrayVar(&brokerURLs, "broker", nil, "`URL`: amqp://…, kafka://…, nats://…, redis://…, or local:// for consumers in the same database")
	flags.StringArrayVar(&routes, "route", nil, "`TOPIC,PREFIX*=URL` sends those topics to that broker, and --broker takes the rest; repeat it for more")
	flags.StringVar(&address, "metrics-listen", defaultMetricsAddress, "the address of /metrics, /healthz and /readyz")
	flags.StringVar(&relay.Name, "name", "", "this forwarder's name (default the host's)")
	flags.IntVar(&relay.Concurrency, "concurrency", 0, "the most publishes in flight (default 512)")
	flags.IntVar(&relay.BatchSize, "batch-size", 0, "the most events in one read (default 2000)")
	flags.IntVar(&relay.MaxAttempts, "max-attempts", 0, "make an event a dead letter after this many failures (default never)")
	flags.BoolVar(&relay.SkipDeadLetters, "skip-dead-letters", false, "let a key's later events pass its dead letter, which gives up their order")
	flags.Var((*duration)(&relay.Retention), "retention", "keep delivered events this long, for replay")
	flags.Var((*duration)(&relay.PollInterval), "poll-interval", "the longest pause between two reads (default 135ms)")
	flags.Var((*duration)(&relay.PublishTimeout), "publish-timeout", "how long one publish may take (default 30s)")
	flags.Var((*duration)(&relay.Lease), "lease", "how long a silent forwarder keeps its partitions (default 10s)")
	flags.StringVar(&cloudEvents.Source, "cloudevents-source", "", "send CloudEvents with this source")
	flags.StringVar(&cloudEvents.Prefix, "cloudevents-prefix", "", `the start of the attributes' names (default "ce_")`)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(brokerURLs) > 1 {
			return usageError("--broker takes one broker; send topics to others with --route")
		}
		brokerURL := strings.Join(brokerURLs, "")
		if blank(brokerURL) && len(routes) == 0 {
			return usageError("name the broker with --broker or GORMBOX_BROKER")
		}
		store, err := a.open(false)
		if err != nil {
			return err
		}
		relay.Logger = a.logger()
		if cloudEvents != (watermilladapter.CloudEvents{}) {
			config.CloudEvents = &cloudEvents
		}
		listener, err := net.Listen("tcp", address)
		if err != nil && !flags.Changed("metrics-listen") { // A second forwarder on this host.
			listener, err = net.Listen("tcp", "127.0.0.1:0")
		}
		if err != nil {
			return err
		}
		defer listener.Close()
		publisher, err := openBrokers(brokerURL, routes, relay.Logger)
		if err != nil {
			return usageError("%w", err)
		}
		defer closeWithin(2*time.Second, publisher.Close)
		return runForwarder(cmd.Context(), store, publisher, config, listener)
	}
	return cmd
}

func runForwarder(ctx context.Context, store *dialects.Store, publisher message.Publisher, config watermilladapter.Config, listener net.Listener) error {
	log := config.Relay.Logger
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return err
	}
	config.Relay.Observer, err = telemetry.New(store, telemetry.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
	if err != nil {
		return err
	}
	forwarder, err := watermilladapter.NewForwarder(store, publisher, config)
	if err != nil {
		return usageError("%w", err)
	}

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := forwarder.Ready(); err != nil {
			http.Error(w, display.Block(err.Error()), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	log.Info("forwarding", "metrics", "http://"+listener.Addr().String()+"/metrics")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return forwarder.Run(ctx) })
	group.Go(func() error { return serve(ctx, listener, mux) })
	return group.Wait()
}

// closeWithin does not let a broker that is away hold the exit up. All that was confirmed is recorded by then.
func closeWithin(limit time.Duration, closeIt func() error) {
	done := make(chan error, 1)
	go func() { done <- closeIt() }()
	select {
	case <-done:
	case <-time.After(limit):
	}
}
