package watermilladapter_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/gormbox/gormbox/watermilladapter"
)

func ExampleHTTPClient() {
	endpoint := httptest.NewServer(http.RedirectHandler("/login", http.StatusFound))
	defer endpoint.Close()

	client := watermilladapter.HTTPClient(nil) // for the Client of Watermill's http.PublisherConfig
	response, err := client.Post(endpoint.URL, "application/json", strings.NewReader("{}"))
	if err != nil {
		fmt.Println(errors.Unwrap(err))
		return
	}
	defer response.Body.Close()
	// Output: the status 302 does not confirm the message; if the endpoint has moved, publish to its new URL
}

func ExampleNewGoChannelPublisher() {
	channel := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
	publisher, err := watermilladapter.NewGoChannelPublisher(channel) // for a decorator or a route
	if err != nil {
		log.Fatal(err)
	}
	defer publisher.Close()

	fmt.Println(publisher.Publish("orders", message.NewMessage("1", nil)))
	// Output: outbox: nobody subscribes to "orders" on the GoChannel
}
