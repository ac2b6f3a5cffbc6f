package sqldialect

import (
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Set is a list of numbers, bound to a ? that stands for "is one of". It must not be empty.
type Set []int64

// Filter is a [Set] that no index serves. The database hashes it, however long it is.
type Filter Set

// IDs is like a [Set], for event IDs.
type IDs []string

// Renderer turns templates into statements. In a template, {events} is a table,
// {name} and {name argument} are macros, and ? is a parameter.
//
// The same templates serve the outbox and, through [Renderer.ForGroup], each consumer group. These macros differ:
//
//	where         WHERE, and for a group the condition that a row is its own
//	keytype       the column that, with aggregate_id, makes the key that orders an event
//	groupcolumn   for a group its column and a comma; groupvalue is its value and a comma
//	groupcolumns  for a group the columns that go with an event from table to table, and a comma
type Renderer struct {
	dialect  *Dialect
	macros   map[string]string
	expanded sync.Map // from a template to its parts between parameters
	groups   sync.Map // from a name to its *Renderer
}

var (
	// queueTables have a twin, named group_…, that all consumer groups share.
	queueTables = []string{"events", "parked", "delivered", "partitions", "forwarders"}
	otherTables = []string{"inbox", "migrations", "group_received", "group_subscriptions"}
	macro       = regexp.MustCompile(`\{(\w+)(?: ([^{}]*))?\}`)
)

// NewRenderer returns a renderer for one set of tables. The names must not hold ?, { or }.
func NewRenderer(dialect *Dialect, schema, prefix string) *Renderer {
	quote := func(name string) string {
		return dialect.Quote + strings.ReplaceAll(name, dialect.Quote, dialect.Quote+dialect.Quote) + dialect.Quote
	}
	if schema != "" {
		schema = quote(schema) + "."
	}
	macros := maps.Clone(dialect.Macros)
	macros["prefix"], macros["lastpartition"] = prefix, strconv.Itoa(dialect.Partitions-1)
	macros["earliest"], macros["latest"] = strconv.FormatInt(Earliest, 10), strconv.FormatInt(Latest, 10)
	for _, table := range slices.Concat(queueTables, otherTables) {
		macros[table] = schema + quote(prefix+table)
	}
	for _, table := range queueTables {
		macros["group_"+table] = schema + quote(prefix+"group_"+table)
	}
	maps.Copy(macros, map[string]string{"where": "WHERE", "keytype": "aggregate_type", "groupcolumn": "", "groupvalue": "", "groupcolumns": ""})
	return &Renderer{dialect: dialect, macros: macros}
}

// ForGroup returns the renderer for a consumer group's events. The name goes into statements, and must need no escaping.
func (r *Renderer) ForGroup(name string) *Renderer {
	if cached, ok := r.groups.Load(name); ok {
		return cached.(*Renderer)
	}
	macros := maps.Clone(r.macros)
	for _, table := range queueTables {
		macros[table] = macros["group_"+table]
	}
	maps.Copy(macros, r.dialect.GroupMacros)
	maps.Copy(macros, map[string]string{
		"where": "WHERE consumer_group = '" + name + "' AND", "keytype": "key_type",
		"groupcolumn": "consumer_group, ", "groupvalue": "'" + name + "', ", "groupcolumns": "consumer_group, key_type, ",
	})
	cached, _ := r.groups.LoadOrStore(name, &Renderer{dialect: r.dialect, macros: macros})
	return cached.(*Renderer)
}

// Events returns the quoted name of the events table.
func (r *Renderer) Events() string { return r.macros["events"] }

// Expand replaces the macros of a template, innermost first.
func (r *Renderer) Expand(template string) string {
	for macro.MatchString(template) {
		template = macro.ReplaceAllStringFunc(template, func(call string) string {
			parts := macro.FindStringSubmatch(call)
			text, known := r.macros[parts[1]]
			if !known {
				panic("sqldialect: unknown macro " + call)
			}
			if parts[2] != "" {
				text = placeholder.ReplaceAllLiteralString(text, parts[2])
			}
			return text
		})
	}
	return template
}

var placeholder = regexp.MustCompile(`\b_\b`)

// Render returns a statement and its parameters.
func (r *Renderer) Render(template string, args ...any) (string, []any) {
	cached, ok := r.expanded.Load(template)
	if !ok {
		cached, _ = r.expanded.LoadOrStore(template, strings.Split(r.Expand(template), "?"))
	}
	parts := cached.([]string)
	if len(parts) == 1 {
		return parts[0], nil
	}
	s, size := statement{dialect: r.dialect}, 0
	if r.dialect.Inlines {
		size, s.inline = literalSize(args)
	}
	s.text, s.bound = make([]byte, 0, 2*len(template)+size), make([]any, 0, len(args))
	for i, arg := range args {
		s.write(parts[i])
		switch value := arg.(type) {
		case Set:
			s.writeSet(value, len(value) > longSet)
		case Filter:
			s.writeSet(Set(value), false)
		case IDs:
			s.writeIDs(value)
		case int:
			s.writeValue(int64(value))
		default:
			s.writeValue(arg)
		}
	}
	s.write(parts[len(args)])
	return string(s.text), s.bound
}

// statement is one that is being rendered.
type statement struct {
	dialect *Dialect
	inline  bool
	text    []byte
	bound   []any
}

func (s *statement) write(text string) { s.text = append(s.text, text...) }

func (s *statement) writeValue(value any) {
	if s.inline {
		s.text = appendLiteral(s.text, value)
		return
	}
	s.bound = append(s.bound, value)
	if s.dialect.Numbered {
		s.text = strconv.AppendInt(append(s.text, '$'), int64(len(s.bound)), 10)
	} else {
		s.write("?")
	}
}

func (s *statement) writeSet(set Set, hidden bool) {
	if !s.dialect.Numbered {
		s.write("IN (")
		s.text = set.appendTo(s.text)
		s.write(")")
		return
	}
	s.write("= ANY((")
	if hidden {
		s.write("SELECT ")
	}
	s.writeValue(string(append(set.appendTo([]byte{'{'}), '}')))
	s.write("::bigint[])::bigint[])")
}

// writeIDs writes hexadecimal, to be compared as bytes.
func (s *statement) writeIDs(ids IDs) {
	s.text = slices.Grow(s.text, len(ids)*(2*len(ids[0])+len("x'',")))
	separator := "IN ("
	for _, id := range ids {
		s.write(separator)
		s.text, separator = appendHex(s.text, []byte(id)), ","
	}
	s.write(")")
}

// longSet is the length from which a subquery hides a set from the planner, which would estimate each member.
const longSet = 1000

// maxLiterals bounds the bytes that are inlined in one statement.
const maxLiterals = 256 << 10

// literalSize returns the room that texts need as literals, and whether to write them so.
func literalSize(args []any) (size int, inline bool) {
	for _, arg := range args {
		switch value := arg.(type) {
		case string:
			size += 2 * len(value)
		case []byte:
			size += 2 * len(value)
		}
	}
	if size > maxLiterals {
		return 0, false
	}
	return size, true
}

// appendLiteral writes nothing but digits, so no quoting rule or character set matters.
func appendLiteral(text []byte, arg any) []byte {
	switch value := arg.(type) {
	case nil:
		return append(text, "NULL"...)
	case bool:
		return strconv.AppendBool(text, value)
	case string:
		return appendHex(text, []byte(value))
	case []byte:
		return appendHex(text, value)
	}
	return strconv.AppendInt(text, arg.(int64), 10)
}

func appendHex(text, value []byte) []byte {
	return append(hex.AppendEncode(append(text, "x'"...), value), '\'')
}

func (s Set) appendTo(text []byte) []byte {
	for i, n := range s {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return text
}
