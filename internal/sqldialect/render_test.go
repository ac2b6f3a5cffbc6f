package sqldialect

import (
	"reflect"
	"strings"
	"testing"
)

var macros = map[string]string{"now": "NOW()", "after": "({now} + _)", "twice": "_ + _ + a_b"}

func TestExpand(t *testing.T) {
	r := NewRenderer(&Dialect{Quote: `"`, Partitions: 8, Macros: macros}, `my"schema`, "p_")
	for template, want := range map[string]string{
		"{events}": `"my""schema"."p_events"`, "{after {twice x}}": "(NOW() + x + x + a_b)", "{lastpartition}": "7",
	} {
		if got := r.Expand(template); got != want {
			t.Errorf("%s gave %s", template, got)
		}
	}
}

func TestRender(t *testing.T) {
	const template = "a = ? AND b ? AND c = {after ?}"
	args := []any{"it's ?", Set{1, -2}, 3}
	for want, c := range map[string]struct {
		dialect Dialect
		bound   []any
	}{
		"a = $1 AND b = ANY(($2::bigint[])::bigint[]) AND c = (NOW() + $3)": {Dialect{Numbered: true}, []any{"it's ?", "{1,-2}", int64(3)}},
		"a = ? AND b IN (1,-2) AND c = (NOW() + ?)":                         {Dialect{}, []any{"it's ?", int64(3)}},
		"a = x'69742773203f' AND b IN (1,-2) AND c = (NOW() + 3)":           {Dialect{Inlines: true}, []any{}},
	} {
		c.dialect.Macros = macros
		got, bound := NewRenderer(&c.dialect, "", "").Render(template, args...)
		if got != want || !reflect.DeepEqual(bound, c.bound) {
			t.Errorf("got %s with %v, want %s", got, bound, want)
		}
	}
}

func TestLongSetIsHiddenFromThePlannerAndAFilterIsNot(t *testing.T) {
	r, long := NewRenderer(&Dialect{Numbered: true, Macros: macros}, "", ""), make(Set, longSet+1)
	set, _ := r.Render("?", long)
	filter, _ := r.Render("?", Filter(long))
	if !strings.Contains(set, "SELECT") || strings.Contains(filter, "SELECT") {
		t.Fatalf("the set is %s, and the filter %s", set, filter)
	}
}

func TestLargeValuesAreBoundAndIDsStayText(t *testing.T) {
	got, bound := NewRenderer(&Dialect{Inlines: true, Macros: macros}, "", "").Render("? ?", make([]byte, maxLiterals), IDs{"'", ""})
	if got != "? IN (x'27',x'')" || len(bound) != 1 {
		t.Fatalf("got %.80s with %d parameters", got, len(bound))
	}
}
