package dashboard

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"html/template"
	"net/http"
	"strings"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

var (
	//go:embed templates
	files embed.FS
	//go:embed assets/style.css
	style string
	//go:embed assets/script.js
	script string

	contentPolicy = "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
		"; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"line": display.Line, "count": display.Count, "age": display.Age, "time": display.Time, "key": display.Key, "states": outbox.States,
		"mark": encodeEntry, "pageAt": pageAt, "capital": capital, "undelivered": outbox.UndeliveredStates,
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
	}).ParseFS(files, "templates/*.html"))
)

// capital is for ASCII words.
func capital(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

func hashSource(text string) string {
	hash := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"
}

// page is a template with its data, a download, or a redirect.
type page struct {
	Template, Title, Tab string
	// Live pages fetch themselves again every few seconds.
	Live bool
	// Query is the text in the search box.
	Query string
	// Here is this page's query, and Back that of the page that led to it.
	Here, Back string
	Data       any
	Notice     notice
	Config     Config
	Scope      scope

	status   int
	download *download
	redirect template.URL
	outcome  outcome
}

// Outage reports whether the page stands in for another until the database answers.
func (p page) Outage() bool { return p.status == http.StatusServiceUnavailable }

// problem is an error with an HTTP status.
type problem struct {
	status int
	text   string
}

func (p problem) Error() string { return p.text }

func (d *Dashboard) respond(w http.ResponseWriter, r *http.Request, p page) {
	p.outcome.keep(w)
	switch {
	case p.download != nil:
		p.download.send(w)
	case p.redirect != "": // http.Redirect would resolve it against a path that may lack the mount's prefix.
		w.Header().Set("Location", string(p.redirect))
		w.WriteHeader(http.StatusSeeOther)
	default:
		d.render(w, r, p)
	}
}

func (d *Dashboard) render(w http.ResponseWriter, r *http.Request, p page) {
	p.Config, p.Here = d.config, r.URL.Query().Encode()
	if r.Method == http.MethodPost {
		p.Here = cmp.Or(p.Back, p.Here)
	} else if !p.Outage() {
		p.Notice = takeNotice(w, r)
	}
	var body bytes.Buffer
	if err := templates.ExecuteTemplate(&body, p.Template+".html", p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = body.WriteTo(w) // The client has left.
}

// fail shows an error in the place of a page.
func (d *Dashboard) fail(w http.ResponseWriter, r *http.Request, failed page, err error) {
	query, why := r.URL.Query(), problemOf(failed.Scope, err)
	p := page{
		Template: "problem", Title: http.StatusText(why.status), Data: why.text, status: why.status, Scope: failed.Scope,
		Query: query.Get("q"), Back: cmp.Or(failed.Back, r.PostForm.Get("back"), query.Get("back")),
	}
	if p.Outage() {
		d.logFailure(err)
		p.Title, p.Scope = "No data", scopeNamed(query.Get("group"))
		if r.Method == http.MethodPost {
			p.Title, p.outcome = "The action did not finish", outcome{kind: interrupted}
		}
	}
	d.respond(w, r, p)
}

// problemOf never passes a driver's text on: it can name hosts and users, and tells an operator little.
func problemOf(in scope, err error) problem {
	var known problem
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, outbox.ErrNoGroup):
		return problem{http.StatusNotFound, err.Error()}
	case errors.Is(err, outbox.ErrNotFound) && in.Group != "":
		return problem{http.StatusNotFound, "The group does not hold this event. It may have been handled or discarded."}
	case errors.Is(err, outbox.ErrNotFound):
		return problem{http.StatusNotFound, "The outbox does not hold this event. It may have been delivered or discarded."}
	case errors.Is(err, outbox.ErrInvalidFilter):
		return problem{http.StatusBadRequest, err.Error()}
	case errors.Is(err, outbox.ErrIncompatible):
		return problem{http.StatusServiceUnavailable, "The database lacks the outbox's tables, or this release cannot use it. Run gormbox migrate."}
	}
	return problem{http.StatusServiceUnavailable, "The database does not answer, or refuses the query. The dashboard's log says why."}
}
