package rabbitmq

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
)

// NewSubscriber returns Watermill's subscriber, set up to lose no redelivery. It reads headers that are not strings,
// declares quorum queues as [NewPublisher] does, and uses a queue that exists with other arguments.
func NewSubscriber(config amqp.Config, logger watermill.LoggerAdapter) (*amqp.Subscriber, error) {
	if err := config.ValidateSubscriber(); err != nil {
		return nil, fmt.Errorf("rabbitmq: invalid config: %w", err)
	}
	config.Marshaler = anyHeaders{config.Marshaler}
	topology := &tolerantTopology{}
	if !declaresItself(config) {
		config = withQuorumDefaults(config)
		config.TopologyBuilder = topology
	}
	subscriber, err := amqp.NewSubscriber(config, cmp.Or[watermill.LoggerAdapter](logger, watermill.NopLogger{}))
	if err != nil {
		return nil, err
	}
	topology.connection = subscriber.ConnectionWrapper
	return subscriber, nil
}

// tolerantTopology is Watermill's, but accepts a queue that exists with other arguments.
type tolerantTopology struct {
	amqp.DefaultTopologyBuilder
	connection *amqp.ConnectionWrapper
}

func (t *tolerantTopology) BuildTopology(ch *amqp091.Channel, params amqp.BuildTopologyParams, config amqp.Config, logger watermill.LoggerAdapter) error {
	spare, err := t.connection.Connection().Channel() // A refusal closes its channel.
	if err != nil {
		return fmt.Errorf("rabbitmq: open a channel: %w", err)
	}
	defer spare.Close()
	err = t.DefaultTopologyBuilder.BuildTopology(spare, params, config, logger)
	var refusal *amqp091.Error
	refused := errors.As(err, &refusal)
	if !refused || !strings.Contains(refusal.Reason, "inequivalent arg 'x-") {
		return err
	}
	logger.Info("RabbitMQ refused a declaration; using what exists", watermill.LogFields{"topic": params.Topic, "reason": refusal.Reason})
	if params.ExchangeName == "" {
		return nil
	}
	if err := t.ExchangeDeclare(ch, params.ExchangeName, config); err != nil {
		return fmt.Errorf("rabbitmq: declare the exchange %q: %w", params.ExchangeName, err)
	}
	return ch.QueueBind(params.QueueName, params.RoutingKey, params.ExchangeName, config.QueueBind.NoWait, config.QueueBind.Arguments)
}

// anyHeaders turns headers into text for a marshaler that refuses other types.
// RabbitMQ itself adds numbers and tables to a message that it redelivers or dead-letters.
type anyHeaders struct{ amqp.Marshaler }

func (a anyHeaders) Unmarshal(delivery amqp091.Delivery) (*message.Message, error) {
	if delivery.Acknowledger == nil { // Watermill reads an empty delivery from a consumer that has ended.
		return nil, errors.New("rabbitmq: the broker has ended the subscription")
	}
	if msg, err := a.Marshaler.Unmarshal(delivery); err == nil {
		return msg, nil
	}
	texts := make(amqp091.Table, len(delivery.Headers))
	for name, value := range delivery.Headers {
		texts[name] = headerText(value)
	}
	delivery.Headers = texts
	return a.Marshaler.Unmarshal(delivery)
}

func headerText(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case []byte:
		return string(value)
	case time.Time:
		return value.UTC().Format(time.RFC3339)
	case amqp091.Table, []any, amqp091.Decimal:
		if encoded, err := json.Marshal(value); err == nil {
			return string(encoded)
		}
	}
	return fmt.Sprint(value)
}
