package engine

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/worker/statedir"
)

func keepingDatabase(t *testing.T) *sql.DB {
	dir, err := statedir.Open(t.TempDir())
	require.NoError(t, err)
	database, err := openDatabase(t.Context(), dir)
	require.NoError(t, err)
	require.NoError(t, keepStatements(database))
	handle, err := serverHandle(database)
	require.NoError(t, err)
	t.Cleanup(func() { _ = handle.Close() })
	return handle.DB
}

func TestTheServersDatabaseKeepsStatementsAndStaysDurable(t *testing.T) {
	db := keepingDatabase(t)
	var synchronous, journal string
	require.NoError(t, db.QueryRowContext(t.Context(), "PRAGMA synchronous").Scan(&synchronous))
	require.NoError(t, db.QueryRowContext(t.Context(), "PRAGMA journal_mode").Scan(&journal))
	assert.Equal(t, []string{"2", "wal"}, []string{synchronous, journal})

	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	require.NoError(t, conn.Raw(func(raw any) error {
		assert.Contains(t, raw.(*keepingConn).idle, "PRAGMA synchronous")
		return nil
	}))
}

func TestAKeptStatementServesTwoReadersAndOutlivesAFailure(t *testing.T) {
	tx, err := keepingDatabase(t).BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { _ = tx.Rollback() }()
	_, err = tx.ExecContext(t.Context(), "CREATE TABLE numbers (n INTEGER PRIMARY KEY)")
	require.NoError(t, err)
	for i, n := range []int{1, 2, 2, 3} {
		_, err := tx.ExecContext(t.Context(), "INSERT INTO numbers VALUES (?)", n)
		assert.Equal(t, i == 2, err != nil, "%v", err)
	}

	const above = "SELECT n FROM numbers WHERE n > ? ORDER BY n"
	var first, next int
	require.NoError(t, tx.QueryRowContext(t.Context(), above, 0).Scan(&first))
	rows, err := tx.QueryContext(t.Context(), above, 0)
	require.NoError(t, err)
	defer func() { _ = rows.Close() }()
	var all []int
	for rows.Next() {
		require.NoError(t, tx.QueryRowContext(t.Context(), above, 1).Scan(&first))
		require.NoError(t, rows.Scan(&next))
		all = append(all, next)
	}
	require.NoError(t, rows.Err())
	assert.Equal(t, []int{1, 2, 3}, all)
	assert.Equal(t, 2, first)
}
