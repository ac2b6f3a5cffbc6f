package watermilladapter_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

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
