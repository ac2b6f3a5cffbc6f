package dashboard

import (
	"cmp"
	"context"
	"html/template"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/gormbox/gormbox/outbox"
)

const pageSize = 50

// eventList is a page of one state's events.
type eventList struct {
	Criteria criteria
	// Wrong says what is wrong with the criteria.
	Wrong string
	Table table
	// Total is nil if counting would take too long.
	Total        *outbox.Count
	Cursor, Next int64
	Can          actions
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // Zero stands for none.
	return n
}

func (d *Dashboard) events(r *http.Request, in scope) (page, error) {
	query := r.URL.Query()
	list := &eventList{Criteria: criteriaOf(query), Cursor: number(query.Get("after"))}
	list.Criteria.State = cmp.Or(list.Criteria.State, outbox.Dead)
	list.Can = d.actionsFor(list.Criteria.State)
	err := list.load(r.Context(), in, query.Encode())
	key := &list.Criteria.Key
	if err == nil && len(list.Table.Rows) == 0 && list.Next == 0 && key.ID != strings.TrimSpace(key.ID) {
		key.ID = strings.TrimSpace(key.ID) // A key can end in a space, but a pasted one more often does.
		err = list.load(r.Context(), in, query.Encode())
	}
	p := page{Template: "events", Title: "Events", Tab: "events", Data: list}
	if wrong := problemOf(in, err); err != nil && wrong.status == http.StatusBadRequest {
		list.Wrong, p.status = wrong.text, wrong.status
		return p, nil
	}
	return p, err
}

func (l *eventList) load(ctx context.Context, in scope, here string) error {
	filter, err := l.Criteria.filter()
	if err != nil {
		return err
	}
	var (
		counting sync.WaitGroup
		countErr error
	)
	if filter.Cause == "" { // To count a cause reads every error.
		l.Total = new(outbox.Count)
		counting.Go(func() { *l.Total, countErr = in.Admin.Count(ctx, filter) })
	}
	found, err := in.Admin.List(ctx, filter, l.Cursor, pageSize)
	if err == nil {
		l.Table, err = tableOf(ctx, in, found.Entries, here)
	}
	counting.Wait()
	l.Next, l.Table.Selectable = found.Next, l.Can != actions{}
	return cmp.Or(err, countErr)
}

// causeRow is a line of the failures.
type causeRow struct {
	outbox.Cause
	Criteria criteria
	List     template.URL
	Can      actions
}

func (d *Dashboard) causes(r *http.Request, in scope) (page, error) {
	causes, err := in.Admin.Causes(r.Context())
	var rows []causeRow
	for _, cause := range causes {
		c := criteriaFor(cause.Filter())
		rows = append(rows, causeRow{cause, c, in.List(c, c.State), d.actionsFor(c.State)})
	}
	return page{Template: "causes", Title: "Failures", Tab: "causes", Data: rows}, err
}
