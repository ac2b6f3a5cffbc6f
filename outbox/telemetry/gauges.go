package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/gormbox/gormbox/outbox"
)

const (
	// statusTimeout bounds all the queries of one collection.
	statusTimeout = 5 * time.Second
	// maxGroups bounds the groups that have gauges.
	maxGroups = 100
)

// statusGauges reports a status. Groups have names of their own, so that no query for the outbox's series matches theirs.
type statusGauges struct {
	events, unowned metric.Int64ObservableGauge
	oldest          metric.Float64ObservableGauge
	topics          *topicGauges
}

func newStatusGauges(meter metric.Meter, prefix string, labels *topicLabels) (*statusGauges, error) {
	g := &statusGauges{}
	var errs [4]error
	g.events, errs[0] = meter.Int64ObservableGauge(prefix+"events", metric.WithDescription("Stored events, by state."))
	g.oldest, errs[1] = meter.Float64ObservableGauge(prefix+"oldest.age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest event that is due and not delivered."))
	g.unowned, errs[2] = meter.Int64ObservableGauge(prefix+"partitions.unowned", metric.WithDescription("Partitions without a live owner."))
	g.topics, errs[3] = newTopicGauges(meter, prefix, labels)
	return g, errors.Join(errs[:]...)
}

func (g *statusGauges) instruments() []metric.Observable {
	return []metric.Observable{g.events, g.oldest, g.unowned, g.topics.events, g.topics.health, g.topics.oldest}
}

func (g *statusGauges) observe(ctx context.Context, observer metric.Observer, admin outbox.Admin, labels ...attribute.KeyValue) error {
	status, err := admin.Status(ctx)
	if err != nil {
		return err
	}
	common := metric.WithAttributes(labels...)
	for state, count := range status.Counts {
		observer.ObserveInt64(g.events, count.N, common, metric.WithAttributes(attribute.String("state", string(state))))
	}
	observer.ObserveFloat64(g.oldest, status.OldestAge.Seconds(), common)
	observer.ObserveInt64(g.unowned, int64(status.Owned("")), common)
	g.topics.observe(observer, status.Topics, common)
	return nil
}

// watch reports the outbox and its database's groups at each collection.
func (t *Telemetry) watch(meter metric.Meter, admin outbox.Admin, consumersOnly bool) error {
	ofOutbox, err1 := newStatusGauges(meter, "gormbox.", &t.topics)
	ofGroups, err2 := newStatusGauges(meter, "gormbox.consumer.", &t.consumers.topics)
	_, err3 := meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		var err error
		if !consumersOnly {
			err = ofOutbox.observe(ctx, observer, admin)
		}
		if groups, ok := admin.(outbox.Groups); ok {
			err = errors.Join(err, t.observeGroups(ctx, observer, groups, ofGroups))
		}
		if err != nil { // Returning it would hold back the other metrics too.
			otel.Handle(err)
		}
		return nil
	}, slices.Concat(ofOutbox.instruments(), ofGroups.instruments())...)
	return errors.Join(err1, err2, err3)
}

// observeGroups starts with the groups of this process, so that each has its gauges however many there are.
func (t *Telemetry) observeGroups(ctx context.Context, observer metric.Observer, groups outbox.Groups, gauges *statusGauges) error {
	names, err := groups.Groups(ctx)
	if err != nil {
		return err
	}
	var own, others []string
	for _, name := range names {
		if _, isOwn := t.ownGroups.Load(name); isOwn {
			own = append(own, name)
		} else {
			others = append(others, name)
		}
	}
	for _, name := range slices.Concat(own, others)[:min(len(names), maxGroups)] {
		admin, err := groups.Group(ctx, name)
		if err == nil {
			err = gauges.observe(ctx, observer, admin, groupLabel(name))
		}
		if err != nil {
			return fmt.Errorf("the group %s: %w", name, err)
		}
	}
	return nil
}
