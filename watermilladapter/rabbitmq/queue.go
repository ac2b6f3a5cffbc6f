package rabbitmq

import (
	"fmt"
	"maps"
	"strings"

	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"
)

const (
	deliveryLimitArg = "x-delivery-limit"
	deadLetterArg    = "x-dead-letter-exchange"
	// unreachableLimit stands for no limit. Only RabbitMQ 4 gives -1 that meaning.
	unreachableLimit int64 = 1e15
)

// withQuorumDefaults keeps a quorum queue from dropping a message after 20 deliveries, as it does by default.
// A topic's own queue also gets a single active consumer, which a source needs and cannot add later.
// A config with a limit or a dead-letter exchange of its own stays as it is.
func withQuorumDefaults(config amqp.Config) amqp.Config {
	arguments := config.Queue.Arguments
	if arguments[amqp091.QueueTypeArg] == amqp091.QueueTypeQuorum && arguments[deliveryLimitArg] == nil && arguments[deadLetterArg] == nil {
		config.Queue.Arguments = maps.Clone(arguments)
		config.Queue.Arguments[deliveryLimitArg] = unreachableLimit
		if arguments[amqp091.SingleActiveConsumerArg] == nil && !hasExchange(config) {
			config.Queue.Arguments[amqp091.SingleActiveConsumerArg] = true
		}
	}
	return config
}

// declaresItself reports whether the application has its own way to declare queues.
func declaresItself(config amqp.Config) bool {
	_, stock := config.TopologyBuilder.(*amqp.DefaultTopologyBuilder)
	return config.TopologyBuilder != nil && !stock
}

// checkDrops returns an error for queue arguments under which RabbitMQ discards messages that nobody has read.
func checkDrops(arguments amqp091.Table) error {
	drops := func(name, repair string) error {
		return fmt.Errorf("the queue argument %s drops messages that nobody has read; %s, or pass rabbitmq.AllowDrops()", name, repair)
	}
	if arguments[amqp091.QueueTTLArg] != nil {
		return drops(amqp091.QueueTTLArg, "remove it")
	}
	// A dead-letter exchange takes what the other arguments remove, and a stream's limits are its ordinary retention.
	if arguments[deadLetterArg] != nil || arguments[amqp091.QueueTypeArg] == amqp091.QueueTypeStream {
		return nil
	}
	if arguments[amqp091.QueueMessageTTLArg] != nil {
		return drops(amqp091.QueueMessageTTLArg, "remove it, add "+deadLetterArg)
	}
	if limit := arguments[deliveryLimitArg]; limit != nil && !strings.HasPrefix(fmt.Sprint(limit), "-") { // It has any integer type.
		return drops(deliveryLimitArg, "remove it, add "+deadLetterArg)
	}
	overflow := arguments[amqp091.QueueOverflowArg]
	rejectsWhenFull := overflow == amqp091.QueueOverflowRejectPublish || overflow == amqp091.QueueOverflowRejectPublishDLX
	for _, name := range []string{amqp091.QueueMaxLenArg, amqp091.QueueMaxLenBytesArg} {
		if arguments[name] != nil && !rejectsWhenFull {
			return drops(name, "set x-overflow to reject-publish")
		}
	}
	return nil
}
