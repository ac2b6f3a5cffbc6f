package gormplugin

import (
	"slices"
	"strings"
	"testing"
)

func TestMatchQuery(t *testing.T) {
	for _, c := range []struct {
		update, want   string
		vars, wantVars []any
	}{
		{"UPDATE t SET a = ?;", "SELECT 1 FROM t", []any{1}, nil},
		{"update ignore t set a = ? where b = ?;", "SELECT 1 FROM t where b = ?", []any{1, 2}, []any{2}},
		{"UPDATE t SET a = 'WHERE ?', `where` = ? /* WHERE ? */ LIMIT ?", "SELECT 1 FROM t LIMIT ?", []any{1, 2}, []any{2}},
		{"UPDATE t IGNORE INDEX (i) JOIN u ON u.k = ? SET a = (SELECT 1 WHERE ?) WHERE b = ?",
			"SELECT 1 FROM t IGNORE INDEX (i) JOIN u ON u.k = ? WHERE b = ?", []any{1, 2, 3}, []any{1, 3}},
		{"WITH c AS (SELECT ?) UPDATE t, c SET a = ? WHERE b", "WITH c AS (SELECT ?) SELECT 1 FROM t, c WHERE b", []any{1, 2}, []any{1}},
	} {
		query, vars := matchQuery(c.update, c.vars)
		if strings.Join(strings.Fields(query), " ") != c.want+" FOR UPDATE" || !slices.Equal(vars, c.wantVars) {
			t.Errorf("%s: got %q with %v", c.update, query, vars)
		}
	}
}

func TestStaysInTransaction(t *testing.T) {
	for sql, want := range map[string]bool{
		" select 1;\n": true, "WITH a AS (SELECT 1) DELETE FROM t": true, "SET LOCAL role = 'a'": true,
		"SELECT 1; COMMIT": false, "SET autocommit = 1": false, "CALL p()": false, "TRUNCATE t": false, "selection": false,
	} {
		if staysInTransaction(sql) != want {
			t.Errorf("%q: want %t", sql, want)
		}
	}
}
