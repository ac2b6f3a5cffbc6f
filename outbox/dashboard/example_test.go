package dashboard_test

import (
	"log"
	"net/http"
	"os"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/dashboard"
)

// store comes from gormplugin.Store or dialects.New.
var store outbox.Admin

func Example() {
	board, err := dashboard.New(store, dashboard.Config{Authorize: dashboard.BasicAuth("ops", os.Getenv("OPS_PASSWORD"))})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/admin/outbox/", board)
}
