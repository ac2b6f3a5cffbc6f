package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/broker"
)

// route is one TOPICS=URL. Errors give its number and never its text, which can hold a password anywhere.
type route struct {
	topics []string
	url    string
}

// startOfURL is where a route's topics end.
var startOfURL = regexp.MustCompile(`=\w+://`)

// parseRoutes reads the values of --route. Each holds one route, or several with white space between them.
func parseRoutes(values []string) (routes []route, _ error) {
	for _, value := range values {
		if blank(value) {
			return nil, errors.New("a --route is empty")
		}
		for text := range strings.FieldsSeq(value) {
			text = strings.TrimRight(text, ",;") // People put these between routes.
			topics, url, _ := strings.Cut(text, "=")
			starts := startOfURL.FindAllStringIndex(text, -1)
			if len(starts) != 1 || starts[0][0] != len(topics) || strings.Contains(topics, "://") || strings.Contains(topics, "@") {
				return nil, fmt.Errorf("route %d is not of the form TOPIC,PREFIX*=URL; put spaces between routes, and none inside one", len(routes)+1)
			}
			routes = append(routes, route{strings.Split(topics, ","), url})
		}
	}
	return routes, nil
}

// refuseStrayRoutes finds variables such as GORMBOX_ROUTES, whose topics would go to the default broker.
func refuseStrayRoutes() error {
	variable := variableOf("route")
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if name != variable && strings.HasPrefix(name, variable) && strings.Contains(value, "://") {
			return fmt.Errorf("%s is not read; put all routes into %s, with spaces between them", name, variable)
		}
	}
	return nil
}

// openBrokers returns the publisher for --broker and --route, of which one can be missing.
func openBrokers(defaultURL string, routeValues []string, log *slog.Logger) (_ message.Publisher, err error) {
	routes, err := parseRoutes(routeValues)
	if err := errors.Join(err, refuseStrayRoutes()); err != nil {
		return nil, err
	}
	logger := watermill.NewSlogLogger(log)
	if len(routes) == 0 {
		return broker.NewPublisher(defaultURL, logger)
	}
	var opened []message.Publisher
	defer func() {
		if err != nil {
			for _, publisher := range opened {
				_ = publisher.Close() // It has sent nothing.
			}
		}
	}()
	table := watermilladapter.Routes{}
	if !blank(defaultURL) {
		publisher, err := broker.NewPublisher(defaultURL, logger)
		if err != nil {
			return nil, err
		}
		opened = append(opened, publisher)
		table["*"] = &defaultBroker{Publisher: publisher, log: log, seen: map[string]bool{}}
	}
	for i, r := range routes {
		publisher, err := broker.NewPublisher(r.url, logger.With(watermill.LogFields{"route": i + 1}))
		if err != nil {
			return nil, fmt.Errorf("route %d: %w", i+1, err)
		}
		opened = append(opened, publisher)
		for _, topics := range r.topics {
			if table[topics] != nil {
				return nil, fmt.Errorf("route %d: %q has a broker already, from --broker or an earlier route", i+1, topics)
			}
			table[topics] = publisher
		}
		scheme, _, _ := strings.Cut(r.url, "://")
		log.Info("routing topics", "route", i+1, "topics", strings.Join(r.topics, ","), "broker", scheme)
	}
	return watermilladapter.NewRoutingPublisher(table)
}

// maxDefaultTopics bounds the topics that a defaultBroker remembers and reports.
const maxDefaultTopics = 1000

// defaultBroker reports each topic that no route took, since a misspelt route looks just like that.
type defaultBroker struct {
	message.Publisher
	log *slog.Logger

	mu   sync.Mutex
	seen map[string]bool
}

func (d *defaultBroker) Publish(topic string, messages ...*message.Message) error {
	if d.isNew(topic) {
		d.log.Warn("no route names this topic, so it goes to --broker", "topic", topic)
	}
	return d.Publisher.Publish(topic, messages...)
}

func (d *defaultBroker) isNew(topic string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen[topic] || len(d.seen) == maxDefaultTopics {
		return false
	}
	d.seen[topic] = true
	return true
}
