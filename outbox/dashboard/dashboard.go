// Package dashboard serves pages on which an operator sees and repairs an outbox and its consumer groups.
//
// Its links are relative and it ignores the path, so it can be mounted anywhere:
//
//	board, err := dashboard.New(store, dashboard.Config{Authorize: dashboard.BasicAuth("ops", password)})
//	mux.Handle("/admin/outbox/", board)
//	go board.Run(ctx)
package dashboard

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/gormbox/gormbox/outbox"
)

// Config says who may see and do what.
type Config struct {
	// Authorize is the middleware that guards every request: your own, [BasicAuth] or [Unprotected]. It is required.
	Authorize func(http.Handler) http.Handler
	// HidePayloads leaves out payloads, metadata values and the errors of handlers, which can quote them.
	HidePayloads bool
	// ReadOnly refuses every change.
	ReadOnly bool
	// Logger gets the errors of the database, which pages do not show. The default is [slog.Default].
	Logger *slog.Logger
}

// Unprotected lets everybody in. Use it only behind something else that does not.
func Unprotected(next http.Handler) http.Handler { return next }

// BasicAuth asks for one user's password, and lets nobody in if that is empty. Serve it over TLS.
func BasicAuth(user, password string) func(http.Handler) http.Handler {
	want := sha256.Sum256([]byte(user + ":" + password))
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			givenUser, givenPassword, _ := r.BasicAuth()
			if given := sha256.Sum256([]byte(givenUser + ":" + givenPassword)); password == "" || subtle.ConstantTimeCompare(given[:], want[:]) != 1 {
				w.Header().Set("WWW-Authenticate", `Basic realm="gormbox", charset="UTF-8"`)
				http.Error(w, "The user or the password is wrong.", http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// Dashboard is an [http.Handler].
type Dashboard struct {
	admin   outbox.Admin
	config  Config
	guarded http.Handler
	history history
	// lastLogged is in Unix nanoseconds.
	lastLogged atomic.Int64
}

// New returns a dashboard. It rejects changes that come from another site.
// If admin also has [outbox.Groups], as a store does, it shows the consumer groups too.
func New(admin outbox.Admin, config Config) (*Dashboard, error) {
	if admin == nil {
		return nil, errors.New("dashboard: it needs a store")
	}
	if _, isGroup := admin.(interface{ OfOneGroup() }); isGroup {
		return nil, errors.New("dashboard: give it the store, and not one consumer group; it shows the store's groups by itself")
	}
	if config.Authorize == nil {
		return nil, errors.New("dashboard: set Config.Authorize to your own middleware, dashboard.BasicAuth or dashboard.Unprotected")
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.HidePayloads {
		admin = hidingErrors(admin)
	}
	d := &Dashboard{admin: admin, config: config}
	d.guarded = http.NewCrossOriginProtection().Handler(config.Authorize(http.HandlerFunc(d.route)))
	return d, nil
}

// ServeHTTP implements [http.Handler].
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	d.guarded.ServeHTTP(w, r)
}

func (d *Dashboard) route(w http.ResponseWriter, r *http.Request) {
	handle, err := d.handlerOf(w, r)
	if err != nil {
		d.fail(w, r, page{}, err)
		return
	}
	bound := briefly
	if r.Method == http.MethodPost || r.URL.Query().Get("view") == "confirm" {
		bound = d.whileAnswering
	}
	ctx, cancel := bound(r.Context())
	defer cancel()
	p, err := await(ctx, func() (page, error) {
		in, err := d.scopeOf(ctx, r.URL.Query().Get("group"))
		if err != nil {
			return page{}, err
		}
		p, err := handle(r.WithContext(ctx), in)
		p.Scope = in
		return p, err
	})
	if err != nil {
		d.fail(w, r, p, err)
		return
	}
	d.respond(w, r, p)
}

type handler func(*http.Request, scope) (page, error)

// handlerOf also reads a posted form.
func (d *Dashboard) handlerOf(w http.ResponseWriter, r *http.Request) (handler, error) {
	view := map[string]handler{
		"": d.overview, "forwarders": d.forwarders, "events": d.events, "event": d.event, "payload": d.payload,
		"search": d.search, "aggregate": d.aggregate, "causes": d.causes, "confirm": d.confirm,
	}[r.URL.Query().Get("view")]
	switch {
	case r.Method == http.MethodPost && d.config.ReadOnly:
		return nil, errReadOnly
	case r.Method == http.MethodPost:
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if err := r.ParseForm(); err != nil {
			return nil, problem{http.StatusBadRequest, "The form cannot be read."}
		}
		return d.act, nil
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD, POST")
		return nil, problem{http.StatusMethodNotAllowed, "Use GET or POST."}
	case view == nil:
		return nil, problem{http.StatusNotFound, "There is no such page."}
	}
	return view, nil
}
