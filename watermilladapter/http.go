package watermilladapter

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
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
	if err != nil {
		return nil, err
	}
	status := response.StatusCode
	if response.Request != nil && response.Request.Response != nil { // The transport has followed a redirect by itself.
		status = response.Request.Response.StatusCode
	}
	if status/100 == 2 || status >= http.StatusBadRequest {
		return response, nil
	}
	_ = response.Body.Close() // The status matters more.
	return nil, fmt.Errorf("the status %d does not confirm the message; if the endpoint has moved, publish to its new URL", status)
}

// withoutURLSecrets cuts a request's URL in an error down to its host. The error is stored and
// logged, and a webhook's path or query is often its password.
func withoutURLSecrets(err error) error {
	failed, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	host := "…"
	if address, err := url.Parse(failed.URL); err == nil {
		host = address.Scheme + "://" + address.Host
	}
	return rewordedError{err, strings.ReplaceAll(err.Error(), strconv.Quote(failed.URL), strconv.Quote(host))}
}

type rewordedError struct {
	cause error
	text  string
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.cause }
