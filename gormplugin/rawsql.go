package gormplugin

import (
	"regexp"
	"slices"
	"strings"
)

// sqlToken matches a string, a quoted name, a comment, a word, a parenthesis or a placeholder.
var sqlToken = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|/\*.*?\*/|(?:--\s|#)[^\n]*|[\w.@$]+|[()?]`)

// keyword is a word of a statement, outside all parentheses.
type keyword struct {
	text       string // in upper case
	start, end int
	varsBefore int // how many placeholders precede it
}

// outline is the keywords of a statement.
type outline []keyword

func outlineOf(sql string) (words outline) {
	depth, vars := 0, 0
	for _, at := range sqlToken.FindAllStringIndex(sql, -1) {
		switch token := sql[at[0]:at[1]]; {
		case token == "(":
			depth++
		case token == ")":
			depth--
		case token == "?":
			vars++
		case depth == 0:
			words = append(words, keyword{strings.ToUpper(token), at[0], at[1], vars})
		}
	}
	return words
}

// first returns the first of the given keywords, or the zero value.
func (o outline) first(texts ...string) keyword {
	for _, word := range o {
		if slices.Contains(texts, word.text) {
			return word
		}
	}
	return keyword{}
}

// writeVerb returns the verb of a statement that writes rows and counts them, or the zero value.
func (o outline) writeVerb() keyword {
	verb := o.first("INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "SELECT", "CALL", "CREATE", "ALTER")
	if slices.Contains([]string{"SELECT", "CALL", "CREATE", "ALTER"}, verb.text) {
		return keyword{}
	}
	return verb
}

// matchQuery turns a MySQL UPDATE into a query that locks and returns the rows that it matches.
func matchQuery(update string, vars []any) (query string, queryVars []any) {
	words := outlineOf(update)
	verb, set, rest := words.writeVerb(), words.first("SET"), words.first("WHERE", "ORDER", "LIMIT")
	tablesStart := max(verb.end, words.first("LOW_PRIORITY").end)
	if ignore := words.first("IGNORE"); strings.TrimSpace(update[tablesStart:max(tablesStart, ignore.start)]) == "" {
		tablesStart = max(tablesStart, ignore.end)
	}
	if rest.text == "" {
		rest = keyword{start: len(update), varsBefore: len(vars)}
	}
	query = update[:verb.start] + "SELECT 1 FROM " + update[tablesStart:max(tablesStart, set.start)] +
		strings.TrimRight(update[rest.start:], "; \t\r\n") + "\nFOR UPDATE"
	return query, slices.Concat(vars[:min(set.varsBefore, len(vars))], vars[min(rest.varsBefore, len(vars)):])
}

var plainStatement = regexp.MustCompile(`(?i)^\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH|SET\s+LOCAL)\b`)

// staysInTransaction reports a statement that is sure to leave the transaction and its savepoints as they are.
func staysInTransaction(sql string) bool { return plainStatement.MatchString(sql) && isSingle(sql) }

// isSingle reports that sql is sure to be one statement. It takes even a quoted semicolon for the start of another.
func isSingle(sql string) bool { return !strings.Contains(strings.TrimRight(sql, "; \t\r\n"), ";") }
