package outbox

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/google/uuid"
)

type named struct{}

func (named) EventName() string { return "named" }

type ref struct {
	ID int `json:"id,omitempty" outbox:"id"`
}

type otherRef struct {
	ID int `outbox:"id"`
}

type carrying[T any] struct {
	named
	Data T `json:"data"`
}

func carry[T any](data T) Event { return carrying[T]{Data: data} }

type keyed[T any] struct {
	named
	ID T `outbox:"id"`
}

type refList []ref

func (refList) EventName() string { return "list" }

// enveloped moves its ID, which encoding/json could not see, and has a cycle.
type enveloped struct {
	named
	ref  ref
	Self *enveloped
}

func (e *enveloped) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"id":0,"subject":"orders/%d"}`, e.ref.ID), nil
}

type silent struct{ ref }

func (silent) MarshalJSON() ([]byte, error) { return []byte(`{"id":0}`), nil }

type prefixed uint

func (p prefixed) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "ord_%d", uint(p)), nil }

func TestIDsAreFilledInWhereTheJSONHasThem(t *testing.T) {
	cyclic := &enveloped{}
	cyclic.Self = cyclic
	for name, c := range map[string]struct {
		event Event
		want  string
	}{
		"nested":      {carry(ref{}), `{"data":{"id":7}}`},
		"pointer":     {carry(&ref{}), `{"data":{"id":7}}`},
		"nil pointer": {carry[*ref](nil), `{"data":null}`},
		"slice":       {carry([]*ref{{}, nil, {ID: 3}, {}}), `{"data":[{"id":7},null,{"id":3},{"id":7}]}`},
		"array":       {carry([1]ref{}), `{"data":[{"id":7}]}`},
		"map":         {carry(map[string]any{"a": ref{}, "b": []byte("b")}), `{"data":{"a":{"id":7},"b":"Yg=="}}`},
		"no struct":   {refList{{}}, `[{"id":7}]`},
		"embedded": {struct {
			named
			ref
		}{}, `{"id":7}`},
		"embedded pointer": {struct {
			named
			*ref
		}{ref: &ref{}}, `{"id":7}`},
		"embedded nil pointer": {struct {
			named
			*ref
		}{}, `{"id":7}`},
		"embedded with a name": {struct {
			named
			ref `json:"order"`
		}{}, `{"order":{"id":7}}`},
		"omitted while empty": {struct {
			named
			Order ref `json:"order,omitzero"`
		}{}, `{"order":{"id":7}}`},
		"in a member that is left out": {struct {
			named
			Cause ref `json:"-"`
		}{}, `{}`},
		"the event's marshaler": {cyclic, `{"id":0,"subject":"orders/7"}`},
		"a member's marshaler":  {carry([]enveloped{{}}), `{"data":[{"id":0,"subject":"orders/7"}]}`},
		"the field's marshaler": {keyed[prefixed]{}, `{"ID":"ord_7"}`},
		"scanner":               {keyed[sql.NullInt64]{}, `{"ID":{"Int64":7,"Valid":true}}`},
		"any":                   {keyed[any]{}, `{"ID":"7"}`},
	} {
		t.Run(name, func(t *testing.T) {
			before, _ := json.Marshal(c.event)
			m, err := NewMessage(c.event, Aggregate("orders", "7"))
			if err != nil || string(m.Payload) != c.want {
				t.Errorf("got %s, %v; want %s", m.Payload, err, c.want)
			}
			after, _ := json.Marshal(c.event)
			if string(after) != string(before) {
				t.Errorf("the caller's event changed to %s", after)
			}
		})
	}
}

func TestAnIDWithNoPlaceIsAnError(t *testing.T) {
	for want, event := range map[string]Event{
		"field Data.ref.ID is tagged": carry(silent{}),
		"field otherRef.ID is tagged": struct {
			named
			otherRef
			ID string
		}{},
		"field Data.id is tagged": carry(struct {
			id int `outbox:"id"`
		}{id: 1}),
		"does not fit the field Data.ID": carry(keyed[int8]{}),
		"does not fit the field ID":      keyed[uuid.UUID]{},
	} {
		_, err := NewMessage(event, Aggregate("orders", "300"))
		if !errors.Is(err, ErrInvalidEvent) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEachAttemptFillsInTheEventAsItWasRecorded(t *testing.T) {
	lines := []map[string]any{{"order": &ref{}, "count": 1}}
	entry := newEntry(carry(lines), nil)
	lines[0]["count"], lines[0]["order"].(*ref).ID = 2, 5
	for _, id := range []string{"7", "8"} {
		payload, err := entry.WithID(id)
		if want := `{"data":[{"count":1,"order":{"id":` + id + `}}]}`; err != nil || string(payload) != want {
			t.Errorf("got %s, %v; want %s", payload, err, want)
		}
	}

	id := uuid.NewString()
	payload, err := newEntry(keyed[*uuid.UUID]{}, nil).WithID(id)
	if err != nil || string(payload) != `{"ID":"`+id+`"}` {
		t.Errorf("got %s, %v", payload, err)
	}

	amount := big.NewInt(10) // Its digits are private, so the copy shares them.
	entry = newEntry(carry([]any{ref{}, amount}), nil)
	amount.SetInt64(2)
	if payload, err := entry.WithID("7"); !errors.Is(err, ErrInvalidEvent) {
		t.Errorf("got %s, %v", payload, err)
	}
}
