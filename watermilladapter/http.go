package watermilladapter

import (
	"cmp"
	"fmt"
	"net/http"
	"time"
)

const defaultHTTPTimeout = 30 * time.Second

// HTTPClient returns a copy of client, which may be nil, that is safe for Watermill's HTTP publisher.
// That publisher takes any status below 400 for a confirmation, and follows most redirects without the message.
// The copy fails on all of them but 2xx. Without a Timeout it gets one of 30 s, as the publisher's requests have no context.
func HTTPClient(client *http.Client) *http.Client {
	strict := *cmp.Or(client, &http.Client{})
	strict.Transport = strictTransport{cmp.Or(strict.Transport, http.DefaultTransport)}
	strict.Timeout = cmp.Or(strict.Timeout, defaultHTTPTimeout)
	return &strict
}

// strictTransport fails on a status that is neither a success nor an error.
type strictTransport struct{ next http.RoundTripper }

func (t strictTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode/100 == 2 || response.StatusCode >= http.StatusBadRequest {
		return response, err
	}
	_ = response.Body.Close() // The status matters more.
	return nil, fmt.Errorf("the status %d does not confirm the message; if the endpoint has moved, publish to its new URL", response.StatusCode)
}
