package watermilladapter

import (
	"fmt"
	"reflect"
	"strings"
)

const (
	watermillModules = "github.com/ThreeDotsLabs/watermill"
	vouch            = "then set Config.TrustPublisher"
)

var ownPackage = reflect.TypeFor[Config]().PkgPath()

// hazard says how a publisher breaks a promise, and what makes it safe. The zero value is none.
type hazard struct{ fault, repair string }

// stockPublishers judges Watermill's official publishers, by the start of their packages' paths. The first match counts.
// They are read by reflection, as an application must not compile the clients that it does not use.
var stockPublishers = []struct {
	path  string
	judge func(publisher reflect.Value) hazard
}{
	{"-amqp", replacedBy("rabbitmq", "reports success for messages that RabbitMQ dropped")},
	{"-kafka", replacedBy("kafka", "waits for one replica only and keeps no order by default")},
	{"-nats", replacedBy("nats", "can report success for messages that it only buffered")},
	{"-redisstream", replacedBy("redis", "reports success before a replica has the message, and can trim unread ones")},
	{"-http", judgeHTTP},
	{"-sqlite/wmsqlitemodernc", func(publisher reflect.Value) hazard { return judgeHandle(fieldAt(publisher, "DB")) }},
	{"-sql/", judgeSQL},
	{"-aws", always("keeps no order by default, and SNS discards a message with over 10 attributes on its way to SQS",
		"use a FIFO topic or queue, send the aggregate as MessageGroupId and the message's UUID as MessageDeduplicationId, "+
			"have the Marshaler make at most 10 attributes, and "+vouch)},
	{"-googlecloud", always("keeps no order by default, and Pub/Sub drops what no subscription takes",
		"set EnableMessageOrdering, EnableMessageOrderingAutoResumePublishOnError and a NewOrderingMarshaler with the aggregate as its key, "+
			"create ordered subscriptions first, and "+vouch)},
	{"-bolt", dropsAndReorders},
	{"-firestore", dropsAndReorders},
	{"-io", always("reports success once its writer has the bytes", "give it a writer that returns when they are stored, and "+vouch)},
	{"-", always("is not known to confirm only what is stored", "check that it does, and that it keeps order, and "+vouch)},
	{"/pubsub/gochannel", always("drops messages while nobody subscribes, which cannot be seen through a decorator or a route",
		"wrap it in watermilladapter.NewGoChannelPublisher first, or set Config.TrustPublisher to accept that")},
}

var dropsAndReorders = always("keeps no order, and drops what no subscription takes",
	"create the subscriptions first, make their handlers independent of order, and "+vouch)

// refuseStock returns an error if the struct is one of Watermill's publishers, and is not known to be safe.
func refuseStock(publisher reflect.Value) error {
	if h := judgeStock(publisher.Type().PkgPath(), publisher); h != (hazard{}) {
		return fmt.Errorf("outbox: Watermill's %s %s; %s", publisher.Type(), h.fault, h.repair)
	}
	return nil
}

func judgeStock(path string, publisher reflect.Value) hazard {
	for _, stock := range stockPublishers {
		if strings.HasPrefix(path, watermillModules+stock.path) {
			return stock.judge(publisher)
		}
	}
	return hazard{}
}

func always(fault, repair string) func(reflect.Value) hazard {
	return func(reflect.Value) hazard { return hazard{fault, repair} }
}

func replacedBy(subpackage, fault string) func(reflect.Value) hazard {
	return always(fault, "pass the same config to NewPublisher in "+ownPackage+"/"+subpackage+", or set Config.TrustPublisher to vouch for its settings")
}

func judgeHTTP(publisher reflect.Value) hazard {
	transport := fieldAt(publisher, "config", "Client", "Transport")
	if transport.IsValid() && transport.Type() == reflect.TypeFor[strictTransport]() {
		return hazard{}
	}
	return hazard{
		"reports success for a redirect, which drops the message",
		"set its config's Client to watermilladapter.HTTPClient(client), or set Config.TrustPublisher to vouch for the endpoint",
	}
}

func judgeSQL(publisher reflect.Value) hazard {
	schema := fieldAt(publisher, "config", "SchemaAdapter")
	const repair = "use MySQLQueueSchema with a GeneratePayloadType that returns LONGBLOB, or set Config.TrustPublisher"
	payloadType := fieldAt(schema, "GeneratePayloadType")
	switch {
	case isOrEmbeds(schema, "DefaultMySQLSchema"):
		return hazard{"has a schema whose subscribers skip rows that are inserted side by side", repair}
	case isOrEmbeds(schema, "MySQLQueueSchema") && (!payloadType.IsValid() || payloadType.IsZero()):
		return hazard{"stores payloads in a JSON column, which MySQL rewrites", repair}
	}
	return judgeHandle(fieldAt(publisher, "db"))
}

func isOrEmbeds(value reflect.Value, typeName string) bool {
	return value.IsValid() && value.Type().Name() == typeName || fieldAt(value, typeName).IsValid()
}

// judgeHandle refuses a database handle that is a transaction.
func judgeHandle(db reflect.Value) hazard {
	type transaction interface{ Commit() error }
	if db.IsValid() && !reflect.PointerTo(db.Type()).Implements(reflect.TypeFor[transaction]()) {
		return hazard{}
	}
	return hazard{"reports success before its transaction has committed", "give it a pool, or set Config.TrustPublisher if it has one"}
}

// fieldAt follows the named fields, pointers and interfaces. It returns the zero value if one is missing or nil.
func fieldAt(value reflect.Value, names ...string) reflect.Value {
	value = indirect(value)
	for _, name := range names {
		if value.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		value = indirect(value.FieldByName(name))
	}
	return value
}

func indirect(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value
}
