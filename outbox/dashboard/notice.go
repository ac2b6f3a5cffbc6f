package dashboard

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// An action's outcome travels in a cookie that the next page deletes. In the URL, Back and reload would repeat it.
// The cookie has no path, so the browser gives it that of the mount.
const (
	outcomeCookie  = "gormbox_outcome"
	outcomeSeconds = 600
	// refreshHeader marks the script's requests, which must not use a notice up.
	refreshHeader = "Gormbox-Refresh"
)

// The kinds of outcome besides the actions.
const (
	noneTicked  = "none"
	interrupted = "interrupted"
)

// outcome is what came of a form.
type outcome struct {
	kind   string
	events int
}

// notice tells of an outcome.
type notice struct{ Level, Text string }

func (o outcome) keep(w http.ResponseWriter) {
	if o.kind != "" {
		setOutcome(w, fmt.Sprint(o.kind, ":", o.events), outcomeSeconds)
	}
}

func setOutcome(w http.ResponseWriter, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{Name: outcomeCookie, Value: value, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode})
}

// takeNotice returns the zero notice if there is nothing to tell.
func takeNotice(w http.ResponseWriter, r *http.Request) notice {
	cookie, err := r.Cookie(outcomeCookie)
	if err != nil || r.Header.Get(refreshHeader) != "" {
		return notice{}
	}
	setOutcome(w, "", -1)
	kind, events, _ := strings.Cut(cookie.Value, ":")
	done := map[string]string{retry: "Queued for another attempt", discard: "Discarded", replay: "Queued to go again", erase: "Erased"}[kind]
	switch {
	case kind == noneTicked:
		return notice{"warning", "No event was ticked, so nothing was changed."}
	case kind == interrupted:
		return notice{"warning", "The last action did not finish, and may have changed some events. Check before you repeat it."}
	case done == "":
		return notice{}
	case number(events) == 0:
		return notice{"warning", "Nothing was changed: these events have moved on."}
	}
	return notice{"ok", done + ": " + display.Count(outbox.Count{N: number(events)}) + "."}
}
