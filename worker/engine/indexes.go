package engine

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/api"
)

// attributeColumns says where the search attributes are kept. Temporal would pick at random, and so miss the index below.
var attributeColumns = map[string]string{"Keyword01": api.SearchOutcome, "KeywordList01": api.SearchResource}

// usedIndexes serve `slipway list` and the Web UI's usual filters.
var usedIndexes = []string{"default_idx", "by_workflow_id", "by_workflow_type", "by_status", "by_keyword_01", "by_parent_workflow_id"}

// dropSpareIndexes takes some fifty indexes off Temporal's list of runs, most of them on attributes that nothing sets.
// Each is rewritten whenever a run starts, waits or ends. A query that would have used one still works, by a scan.
func dropSpareIndexes(path string) (err error) {
	db, err := sql.Open("sqlite", uri(path)+"?mode=rw&_pragma=journal_mode=off&_pragma=synchronous=0")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	names, err := visibilityIndexes(db)
	if err != nil {
		return err
	}
	for _, name := range names {
		if slices.Contains(usedIndexes, name) {
			continue
		}
		if _, err := db.Exec(fmt.Sprintf("DROP INDEX %q", name)); err != nil {
			return err
		}
	}
	return nil
}

// visibilityIndexes leaves out the unique ones, which are constraints.
func visibilityIndexes(db *sql.DB) (names []string, err error) {
	rows, err := db.Query(`SELECT name FROM pragma_index_list('executions_visibility') WHERE NOT "unique"`)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}
