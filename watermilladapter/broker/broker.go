// Package broker opens any of the four brokers from a URL. It compiles all their clients:
// an application that needs one imports that one's package instead.
//
//	amqp://user:password@host:5672/vhost    also amqps; a durable queue for each topic
//	    ?exchange=NAME                      or that exchange, with the topic as the routing key
//	    &exchange_type=topic
//	    &queue_type=quorum
//	    &single_active_consumer=false       lets routers share a quorum queue
//	    &drop_unroutable=true
//	kafka://user:password@host:9092,host:9092
//	    ?tls=true
//	    &sasl=plain                         or scram-sha-256, scram-sha-512
//	nats://user:password@host:4222          also tls; a stream for each topic
//	    ?provision=false                    or the streams that exist
//	redis://user:password@host:6379/0       also rediss, and the options of go-redis
//	    ?skip_replicas=true                 confirms without waiting for replicas
//	local://                                no broker: consumers in the outbox's own database
//
// On Kafka, NATS and Redis, allow_drops=true accepts server settings that discard events that nobody has read.
package broker

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
)

// client makes one broker's ends.
type client interface {
	publisher(logger watermill.LoggerAdapter) (message.Publisher, error)
	subscriber(group string, logger watermill.LoggerAdapter) (message.Subscriber, error)
	source(logger watermill.LoggerAdapter) (message.Subscriber, error)
}

// NewPublisher returns a safe publisher, which connects when it is needed. No error holds the URL's password.
func NewPublisher(brokerURL string, logger watermill.LoggerAdapter) (message.Publisher, error) {
	c, err := parse(brokerURL)
	if err != nil {
		return nil, err
	}
	publisher, err := c.publisher(logger)
	if err != nil {
		return nil, err
	}
	return publisher, nil
}

// NewSubscriber returns a subscriber that reads in order and from the start of a topic.
// A group keeps its place, and its members share the messages; on RabbitMQ without an exchange, all groups do.
func NewSubscriber(brokerURL, group string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	c, err := parse(brokerURL)
	if err != nil {
		return nil, err
	}
	if group == "" {
		return nil, errors.New("broker: a subscriber needs a group")
	}
	if logger == nil {
		logger = watermill.NopLogger{}
	}
	subscriber, err := c.subscriber(group, logger)
	if err != nil {
		return nil, err
	}
	return subscriber, nil
}

// NewSource returns a source for inbox.NewConsumer, which connects when it is needed.
func NewSource(brokerURL string, logger watermill.LoggerAdapter) (message.Subscriber, error) {
	c, err := parse(brokerURL)
	if err != nil {
		return nil, err
	}
	if logger == nil {
		logger = watermill.NopLogger{}
	}
	return c.source(logger)
}

func parse(text string) (client, error) {
	text = unquote(text)
	if isLocal(text) {
		return localClient{}, nil
	}
	a, err := parseList(text)
	if err != nil {
		return nil, err
	}
	var c client
	switch a.Scheme {
	case "amqp", "amqps":
		c = rabbitMQAt(a)
	case "kafka":
		c = kafkaAt(a)
	case "nats", "tls":
		c = natsAt(a)
	case "redis", "rediss":
		c = redisAt(a)
	default:
		return nil, fmt.Errorf("broker: unknown scheme %q; use amqp://, kafka://, nats://, redis:// or local://", a.Scheme)
	}
	if len(a.options) > 0 {
		a.fail("unknown option %q for %s://", slices.Sorted(maps.Keys(a.options))[0], a.Scheme)
	}
	return c, a.err
}

// address is a URL with a list of hosts. Reading an option takes it away, so that what is left is unknown.
type address struct {
	url.URL
	hosts   []string
	options url.Values
	err     error
}

// unquote removes the spaces and quotes that an env file leaves around a URL.
func unquote(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > 1 && strings.ContainsRune(`"'`, rune(text[0])) && text[0] == text[len(text)-1] {
		return text[1 : len(text)-1]
	}
	return text
}

// nextURL matches the comma and the scheme that start another URL of a list.
var nextURL = regexp.MustCompile(`,\s*\w+://`)

// parseList reads one URL, or several with commas between them, as one address.
func parseList(text string) (*address, error) {
	next := nextURL.FindStringIndex(text)
	if next == nil {
		return parseAddress(text)
	}
	a, err := parseAddress(text[:next[0]])
	if err != nil {
		return nil, err
	}
	rest, err := parseList(text[next[0]+1:])
	if err != nil {
		return nil, err
	}
	if rest.Scheme != a.Scheme || rest.User != nil && rest.User.String() != a.User.String() {
		return nil, errors.New("broker: the URLs of a list must have the same scheme, and no other login than the first")
	}
	a.hosts = append(a.hosts, rest.hosts...)
	for name, values := range rest.options {
		a.options[name] = append(a.options[name], values...)
	}
	return a, nil
}

func parseAddress(text string) (*address, error) {
	// The parser's own errors quote the password.
	malformed := errors.New("broker: the URL is not of the form scheme://user:password@host:port; percent-encode the password's / ? # and %")
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	parsed, err := url.Parse(scheme + "://" + rest[:start] + "host" + rest[end:])
	if err != nil || start == end || strings.Contains(parsed.EscapedPath()+parsed.RawQuery, "@") || parsed.Fragment != "" {
		return nil, malformed
	}
	a := &address{URL: *parsed}
	for host := range strings.SplitSeq(rest[start:end], ",") {
		a.hosts = append(a.hosts, strings.TrimSpace(host))
		if _, err := url.Parse("//" + a.hosts[len(a.hosts)-1]); err != nil {
			return nil, malformed
		}
	}
	a.options, err = url.ParseQuery(a.RawQuery)
	if err != nil {
		return nil, malformed
	}
	a.Host, a.RawQuery = a.hosts[0], ""
	return a, nil
}

func (a *address) fail(format string, args ...any) {
	a.err = errors.Join(a.err, fmt.Errorf("broker: "+format, args...))
}

func (a *address) take(name string) string {
	defer a.options.Del(name)
	if len(slices.Compact(a.options[name])) > 1 {
		a.fail("the option %q has two values", name)
	}
	return a.options.Get(name)
}

func (a *address) takeBool(name string, fallback bool) bool {
	if !a.options.Has(name) {
		return fallback
	}
	value, err := strconv.ParseBool(strings.ToLower(a.take(name)))
	if err != nil {
		a.fail("the option %s must be true or false", name)
	}
	return value
}

// takeRest returns the URL of the only host, with the options that are left.
func (a *address) takeRest() string {
	if len(a.hosts) > 1 {
		a.fail("%s:// takes one host", a.Scheme)
	}
	a.RawQuery, a.options = a.options.Encode(), nil
	return a.String()
}
