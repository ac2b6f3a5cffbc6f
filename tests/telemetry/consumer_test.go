package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/telemetry"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

// collect returns each series as name{labels}, with Prometheus's spelling of the name. A histogram gives its count.
func collect(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	series := map[string]float64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		name := strings.ReplaceAll(m.Name, ".", "_") + map[string]string{"s": "_seconds"}[m.Unit]
		add := func(suffix string, labels attribute.Set, value float64) {
			series[name+suffix+"{"+labels.Encoded(attribute.DefaultEncoder())+"}"] = value
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				add(map[bool]string{true: "_total"}[data.IsMonotonic], point.Attributes, float64(point.Value))
			}
		case metricdata.Gauge[int64]:
			for _, point := range data.DataPoints {
				add("", point.Attributes, float64(point.Value))
			}
		case metricdata.Gauge[float64]:
			for _, point := range data.DataPoints {
				add("", point.Attributes, point.Value)
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				add("_bucket", point.Attributes, float64(point.Count))
			}
		}
	}
	return series
}

func TestConsumerIsObserved(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, reader, spans := d.Outbox(t), sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		observer, err := telemetry.New(o, telemetry.Config{
			MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), TracerProvider: provider, ConsumersOnly: true,
		})
		require.NoError(t, err)
		inHandler := make(chan trace.SpanID, 2)
		stop := testenv.RunGroup(t, d, inbox.ConsumerConfig{Group: "books", Observer: observer.Consumer("books")}, func(ctx context.Context, payload string) error {
			inHandler <- trace.SpanContextFromContext(ctx).SpanID()
			if payload == "secret" {
				return outbox.Permanent(fmt.Errorf("cannot book %s", payload))
			}
			return nil
		})
		testenv.Forward(t, o.Store, local.NewPublisher(), watermilladapter.Config{})
		unknown := testenv.Event("1", "x")
		unknown.EventType = "order.renamed"
		ctx, request := provider.Tracer("shop").Start(t.Context(), "POST /orders")
		require.NoError(t, o.Put(ctx, testenv.Event("1", "ok"), unknown, testenv.Event("1", "secret")))
		testenv.AwaitCount(t, testenv.GroupOf(t, o, "books"), outbox.Delivered, 2)
		testenv.AwaitCount(t, testenv.GroupOf(t, o, "books"), outbox.Dead, 1)
		const owned = "gormbox_consumer_partitions_owned{group=books}"
		require.Positive(t, collect(t, reader)[owned])
		stop()

		series := collect(t, reader)
		require.Subset(t, series, map[string]float64{
			"gormbox_consumer_handled_total{group=books,topic=orders}":                       2,
			"gormbox_consumer_skipped_total{group=books,topic=orders}":                       1,
			"gormbox_consumer_failures_total{error.type=permanent,group=books,topic=orders}": 1,
			"gormbox_consumer_dead_letters_total{group=books,topic=orders}":                  1,
			"gormbox_consumer_duration_seconds_bucket{group=books,topic=orders}":             3,
			"gormbox_consumer_events{group=books,state=dead}":                                1,
			"gormbox_consumer_topic_events{group=books,state=dead,topic=orders}":             1,
			owned: 0,
		})
		for name := range series {
			require.Regexp(t, `^gormbox_(consumer_|events_lost)`, name, "an alert for the outbox would see it")
		}
		rules, err := os.ReadFile("../../docs/alerts.yml")
		require.NoError(t, err)
		used := regexp.MustCompile(`gormbox_consumer_\w+`).FindAllString(string(rules), -1)
		require.NotEmpty(t, used)
		for _, name := range used {
			require.Contains(t, fmt.Sprint(series), name+"{")
		}

		ended := spans.Ended()
		require.Len(t, ended, 3)
		for _, span := range ended {
			require.Equal(t, "process orders", span.Name())
			require.Equal(t, request.SpanContext().SpanID(), span.Parent().SpanID())
			require.Contains(t, span.Attributes(), attribute.String("messaging.consumer.group.name", "books"))
			require.NotContains(t, fmt.Sprint(span.Attributes(), span.Status(), span.Events()), "secret")
		}
		require.Equal(t, ended[0].SpanContext().SpanID(), <-inHandler)
		require.Equal(t, []codes.Code{codes.Unset, codes.Error}, []codes.Code{ended[0].Status().Code, ended[2].Status().Code})
	})
}

// manyGroups is a database with 150 groups.
type manyGroups struct{ fixedStatus }

func (*manyGroups) Groups(context.Context) (names []string, _ error) {
	for i := range 150 {
		names = append(names, fmt.Sprintf("g%03d", i))
	}
	return names, nil
}

func (m *manyGroups) Group(context.Context, string) (outbox.Admin, error) { return m, nil }

func (*manyGroups) RemoveGroup(context.Context, string) (int, error) { return 0, errors.ErrUnsupported }

var _ outbox.Groups = (*manyGroups)(nil)

func TestConsumerLabelsAreBounded(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	observer, err := telemetry.New(&manyGroups{}, telemetry.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	require.NoError(t, err)
	consumer := observer.Consumer("g149")
	for i := range 150 {
		consumer.Skipped(&outbox.Message{Topic: fmt.Sprint("topic", i)})
	}
	observer.DeadLetter(&outbox.Message{Topic: "sent"})
	series := collect(t, reader)
	require.Equal(t, 100, strings.Count(fmt.Sprint(series), "gormbox_consumer_oldest_age_seconds"))
	require.Subset(t, series, map[string]float64{
		"gormbox_consumer_oldest_age_seconds{group=g149}":         0,
		"gormbox_consumer_skipped_total{group=g149,topic=_other}": 50,
		"gormbox_dead_letters_total{topic=sent}":                  1,
	})
}
