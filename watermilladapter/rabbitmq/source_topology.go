package rabbitmq

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/gormbox/gormbox/outbox"
)

const (
	maxPriorityArg = "x-max-priority"
	// safeLimit is the lowest delivery limit that no number of hand-overs reaches.
	safeLimit = 1e9
	// ownerPrefix starts the name of the exchange that records whose a queue is.
	ownerPrefix = "gormbox.owner."
)

// argumentDiffers matches the refusal of a declaration, which is the only way that AMQP shows a queue's arguments.
var argumentDiffers = regexp.MustCompile(`(?s)inequivalent arg '(x-[^']+)'.* but current is (?:(none)|(?:the value )?'(.*?)'(?: of type '(\w+)')?)$`)

// orderedArguments adds what a new queue needs for order. It names the type, which a virtual host's default would hide.
func orderedArguments(given amqp091.Table) amqp091.Table {
	arguments := amqp091.Table{amqp091.QueueTypeArg: amqp091.QueueTypeClassic}
	if given[amqp091.QueueTypeArg] == amqp091.QueueTypeQuorum {
		arguments[amqp091.SingleActiveConsumerArg], arguments[deliveryLimitArg] = true, unreachableLimit
	}
	maps.Copy(arguments, given)
	return arguments
}

// checkOrder returns an error for the arguments of a queue that cannot be read in order and without loss.
func checkOrder(arguments amqp091.Table) error {
	const quorumRepair = "declare it with x-single-active-consumer=true and x-delivery-limit=1000000000000000, as queue_type=quorum in a URL does"
	limit, _ := strconv.ParseInt(fmt.Sprint(arguments[deliveryLimitArg]), 10, 64) // It has any integer type, or is missing.
	switch kind := arguments[amqp091.QueueTypeArg]; {
	case arguments[maxPriorityArg] != nil && fmt.Sprint(arguments[maxPriorityArg]) != "0":
		return errors.New("a priority queue reorders messages; declare it without " + maxPriorityArg)
	case kind == nil, kind == amqp091.QueueTypeClassic:
		return nil
	case kind != amqp091.QueueTypeQuorum:
		return fmt.Errorf("a %v keeps no place for a group; declare it as a classic or a quorum queue", kind)
	case arguments[amqp091.SingleActiveConsumerArg] != true:
		return errors.New("a quorum queue without a single active consumer spreads messages over all replicas; " + quorumRepair)
	case limit >= 0 && limit < safeLimit:
		return errors.New("each hand-over counts towards a quorum queue's delivery limit, at which it drops messages; " + quorumRepair)
	}
	return nil
}

// orderedQueue is a queue that has passed [checkOrder].
type orderedQueue struct {
	name         string
	singleActive bool // or else it takes an exclusive consumer
}

// topology declares what a source reads from.
type topology struct {
	conn   *amqp091.Connection
	config amqp.Config
	logger watermill.LoggerAdapter
}

// prepare declares, checks and binds a group's queue for a topic.
func (t topology) prepare(group, topic string) (orderedQueue, error) {
	params := amqp.BuildTopologyParams{Topic: topic, QueueName: t.config.Queue.GenerateName(topic), ExchangeName: t.config.Exchange.GenerateName(topic)}
	if params.ExchangeName != "" {
		params.RoutingKey = t.config.QueueBind.GenerateRoutingKey(topic)
		if params.QueueName == topic || !strings.HasSuffix(params.QueueName, "_"+group) {
			params.QueueName += "_" + group
		}
	}
	name := params.QueueName
	if name == "" || max(len(name), len(params.ExchangeName), len(params.RoutingKey)) > maxShortString {
		return orderedQueue{}, outbox.Permanent(fmt.Errorf("the queue, exchange and routing key of topic %.80q need names of up to %d bytes", topic, maxShortString))
	}
	if declaresItself(t.config) {
		err := t.onChannel(func(ch *amqp091.Channel) error {
			return t.config.TopologyBuilder.BuildTopology(ch, params, t.config, t.logger)
		})
		if err != nil {
			return orderedQueue{}, fmt.Errorf("build the topology of topic %q: %w", topic, err)
		}
	}
	arguments, err := t.declareQueue(name)
	if err != nil {
		return orderedQueue{}, fmt.Errorf("declare the queue %q: %w", name, err)
	}
	if err := checkOrder(arguments); err != nil {
		return orderedQueue{}, outbox.Permanent(fmt.Errorf("the queue %q must be emptied, deleted and made anew: %w", name, err))
	}
	if err := t.claim(name, group, topic); err != nil {
		return orderedQueue{}, fmt.Errorf("claim the queue %q: %w", name, err)
	}
	if params.ExchangeName != "" && !declaresItself(t.config) {
		if err := t.bind(params); err != nil {
			return orderedQueue{}, fmt.Errorf("bind the queue %q to the exchange %q: %w", name, params.ExchangeName, err)
		}
	}
	return orderedQueue{name, arguments[amqp091.SingleActiveConsumerArg] == true}, nil
}

// declareQueue returns a queue's real arguments. For one that exists with others, it learns one from each refusal.
func (t topology) declareQueue(name string) (amqp091.Table, error) {
	arguments, learned := maps.Clone(t.config.Queue.Arguments), map[string]bool{}
	for {
		err := t.onChannel(func(ch *amqp091.Channel) error {
			_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
			return err
		})
		if refusalOf(err, amqp091.AccessRefused) != "" {
			return nil, fmt.Errorf("the user needs the configure permission on it, to see whether it keeps the order: %w", err)
		}
		reason := refusalOf(err, amqp091.PreconditionFailed)
		if reason == "" {
			return arguments, err
		}
		match := argumentDiffers.FindStringSubmatch(reason)
		if match == nil || learned[match[1]] { // RabbitMQ cuts a long reason short.
			return nil, outbox.Permanent(fmt.Errorf("it must be durable and not auto-delete, and Queue.Arguments must suit it: %w", err))
		}
		argument, isAbsent, text, kind := match[1], match[2] != "", match[3], match[4]
		learned[argument] = true
		if isAbsent {
			delete(arguments, argument)
			continue
		}
		_, wasText := arguments[argument].(string)
		arguments[argument] = parseArgument(text, kind == "longstr" || kind == "" && wasText)
	}
}

func parseArgument(text string, isText bool) any {
	number, err := strconv.ParseInt(text, 10, 64)
	switch {
	case isText:
		return text
	case err == nil:
		return number
	}
	return text == "true"
}

// claim refuses a queue that is read for another group or topic. The record is an unused exchange, since RabbitMQ
// compares its argument at each declaration. It is bound to the queue, so that it is deleted with it.
func (t topology) claim(queue, group, topic string) error {
	record := ownerPrefix + queue
	if len(record) > maxShortString {
		record = fmt.Sprintf("%s%x", ownerPrefix, sha256.Sum256([]byte(queue)))
	}
	owner := fmt.Sprintf("group %.20q %x", group, sha256.Sum224([]byte(group+"\x00"+topic)))
	err := t.onChannel(func(ch *amqp091.Channel) error {
		if err := ch.ExchangeDeclare(record, amqp091.ExchangeFanout, true, true, true, false, amqp091.Table{"alternate-exchange": owner}); err != nil {
			return err
		}
		return ch.QueueBind(queue, "", record, false, nil)
	})
	switch {
	case refusalOf(err, amqp091.PreconditionFailed) != "":
		return outbox.Permanent(fmt.Errorf("another group or topic reads it, and each would miss the messages that the other takes; "+
			"give each a queue of its own, as exchange=NAME in the publisher's and the source's URL does, "+
			"or delete the exchange %q if the other is gone for good", record))
	case refusalOf(err, amqp091.AccessRefused) != "":
		t.logger.Info("Cannot check that no other group reads the RabbitMQ queue", watermill.LogFields{"queue": queue, "reason": err.Error()})
		return nil
	}
	return err
}

func (t topology) bind(params amqp.BuildTopologyParams) error {
	err := t.onChannel(func(ch *amqp091.Channel) error {
		return new(amqp.DefaultTopologyBuilder).ExchangeDeclare(ch, params.ExchangeName, t.config)
	})
	// What exists with other arguments, or may not be declared by this user, can still be bound to.
	if err != nil && refusalOf(err, amqp091.PreconditionFailed) == "" && refusalOf(err, amqp091.AccessRefused) == "" {
		return err
	}
	return t.onChannel(func(ch *amqp091.Channel) error {
		return ch.QueueBind(params.QueueName, params.RoutingKey, params.ExchangeName, false, t.config.QueueBind.Arguments)
	})
}

// onChannel gives a step a channel of its own, since a refusal closes it.
func (t topology) onChannel(step func(*amqp091.Channel) error) error {
	ch, err := t.conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return step(ch)
}

// refusalOf returns the reason of a refusal with the code, or nothing.
func refusalOf(err error, code int) string {
	var refusal *amqp091.Error
	if errors.As(err, &refusal) && refusal.Code == code {
		return refusal.Reason
	}
	return ""
}
