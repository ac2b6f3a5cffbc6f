package watermilladapter

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// stockPublishers lose messages with their defaults, and do not show their settings.
var stockPublishers = []struct{ module, fault, safe string }{
	{"github.com/ThreeDotsLabs/watermill-amqp", "reports success for messages that RabbitMQ dropped", "rabbitmq"},
	{"github.com/ThreeDotsLabs/watermill-kafka", "waits for one replica only and keeps no order by default", "kafka"},
	{"github.com/ThreeDotsLabs/watermill-nats", "can report success for messages that it only buffered", "nats"},
}

var (
	publisherType = reflect.TypeFor[message.Publisher]()
	ownPackage    = reflect.TypeFor[Config]().PkgPath()
)

// maxDecorators bounds the search, which may meet a cycle.
const maxDecorators = 8

// refuseStock returns an error for a stock publisher, also for one inside decorators or a [RoutingPublisher].
func refuseStock(publisher message.Publisher) error {
	return findStock(reflect.ValueOf(publisher), maxDecorators)
}

func findStock(value reflect.Value, depth int) error {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if value.Kind() == reflect.Slice && depth >= 0 {
		for i := range value.Len() {
			if err := findStock(value.Index(i), depth-1); err != nil {
				return err
			}
		}
	}
	if value.Kind() != reflect.Struct || depth < 0 || strings.HasPrefix(value.Type().PkgPath(), ownPackage+"/") {
		return nil
	}
	for _, stock := range stockPublishers {
		if strings.HasPrefix(value.Type().PkgPath(), stock.module) {
			return fmt.Errorf("outbox: Watermill's %s %s; pass the same config to NewPublisher in %s/%s, "+
				"or set Config.TrustPublisher to vouch for its settings", value.Type(), stock.fault, ownPackage, stock.safe)
		}
	}
	for i := range value.NumField() {
		if field := value.Field(i); field.Type().Implements(publisherType) || field.Type() == reflect.SliceOf(publisherType) {
			if err := findStock(field, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}
