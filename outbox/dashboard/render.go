package dashboard

import (
	"bytes"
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
		"mark": encodeEntry, "capital": capital, "undelivered": outbox.UndeliveredStates,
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

// page is a template with its data, or a redirect.
type page struct {
	Template, Title, Tab string
	// Live pages fetch themselves again every few seconds.
	Live     bool
	Data     any
	Config   Config
	Scope    scope
	redirect string
}

// problem is an error with an HTTP status.
type problem struct {
	status int
	text   string
}

func (p problem) Error() string { return p.text }

func (d *Dashboard) render(w http.ResponseWriter, in scope, status int, p page) {
	if p.redirect != "" { // http.Redirect would resolve it against a path that may lack the mount's prefix.
		w.Header().Set("Location", p.redirect)
		w.WriteHeader(http.StatusSeeOther)
		return
	}
	p.Config, p.Scope = d.config, in
	var body bytes.Buffer
	if err := templates.ExecuteTemplate(&body, p.Template+".html", p); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // The client has left.
}

func (d *Dashboard) fail(w http.ResponseWriter, in scope, err error) {
	var p problem
	known := errors.As(err, &p)
	switch {
	case errors.Is(err, outbox.ErrNoGroup):
		p = problem{http.StatusNotFound, err.Error()}
	case errors.Is(err, outbox.ErrNotFound) && in.Group != "":
		p = problem{http.StatusNotFound, "The group does not hold this event. It may have been handled or discarded."}
	case errors.Is(err, outbox.ErrNotFound):
		p = problem{http.StatusNotFound, "The outbox does not hold this event. It may have been delivered or discarded."}
	case errors.Is(err, outbox.ErrInvalidFilter):
		p = problem{http.StatusBadRequest, err.Error()}
	case !known:
		p = problem{http.StatusServiceUnavailable, err.Error()}
	}
	d.render(w, in, p.status, page{Template: "problem", Title: http.StatusText(p.status), Data: p.text})
}
