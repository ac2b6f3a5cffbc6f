package examples

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/dialects/sqlite"
	"github.com/gormbox/gormbox/outbox/dashboard"
)

func Example_dashboard() {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	store, err := dialects.New(db, sqlite.Dialect(), dialects.Config{})
	if err != nil {
		log.Fatal(err)
	}
	board, err := dashboard.New(store, dashboard.Config{Authorize: dashboard.BasicAuth("ops", "secret")})
	err = errors.Join(err, store.Migrate(context.Background()))
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/admin/outbox/", board)

	for _, password := range []string{"guess", "secret"} {
		request, response := httptest.NewRequest(http.MethodGet, "/admin/outbox/", nil), httptest.NewRecorder()
		request.SetBasicAuth("ops", password)
		mux.ServeHTTP(response, request)
		fmt.Println(password, response.Code)
	}
	// Output:
	// guess 401
	// secret 200
}
