package sqldialect

import (
	"encoding/hex"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Set is a list of numbers, bound to a ? that stands for "is one of". It must not be empty.
type Set []int64

// Renderer turns templates into statements. In a template, {events} is a table,
// {name} and {name argument} are macros, and ? is a parameter.
type Renderer struct {
	dialect  *Dialect
	macros   map[string]string
	expanded sync.Map // from a template to its parts between parameters
}

var (
	tables = []string{"events", "parked", "delivered", "partitions", "forwarders", "inbox", "migrations"}
	macro  = regexp.MustCompile(`\{(\w+)(?: ([^{}]*))?\}`)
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
	macros["prefix"] = prefix
	for _, table := range tables {
		macros[table] = schema + quote(prefix+table)
	}
	return &Renderer{dialect: dialect, macros: macros}
}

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
	size, inline := 0, false
	if r.dialect.Inlines {
		size, inline = literalSize(args)
	}
	text, bound := make([]byte, 0, 2*len(template)+size), make([]any, 0, len(args))
	bind := func(arg any) {
		if bound = append(bound, arg); r.dialect.Numbered {
			text = strconv.AppendInt(append(text, '$'), int64(len(bound)), 10)
		} else {
			text = append(text, '?')
		}
	}
	for i, arg := range args {
		text = append(text, parts[i]...)
		if n, ok := arg.(int); ok {
			arg = int64(n)
		}
		switch set, isSet := arg.(Set); {
		case isSet && r.dialect.Numbered:
			if text = append(text, "= ANY(("...); len(set) > longSet {
				text = append(text, "SELECT "...)
			}
			bind(string(append(set.appendTo([]byte{'{'}), '}')))
			text = append(text, "::bigint[])::bigint[])"...)
		case isSet:
			text = append(set.appendTo(append(text, "IN ("...)), ')')
		case inline:
			text = appendLiteral(text, arg)
		default:
			bind(arg)
		}
	}
	return string(append(text, parts[len(args)]...)), bound
}

// longSet is the length from which a subquery hides a set from the planner, which would estimate each
// member. A shorter one stays a constant, which a filter can hash.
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
		return appendLiteral(text, []byte(value))
	case []byte:
		return append(hex.AppendEncode(append(text, "x'"...), value), '\'')
	}
	return strconv.AppendInt(text, arg.(int64), 10)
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
