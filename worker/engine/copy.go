package engine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"modernc.org/sqlite"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// CopyDatabase writes the database as it was at one instant to a new file, while the engine goes on.
func CopyDatabase(ctx context.Context, dir statedir.Dir, path string) error {
	if _, err := os.Stat(dir.Path(DatabaseFile)); err != nil {
		return api.Errorf(api.InvalidSettings, "%s holds no database", dir).WithHint("set SLIPWAY_STATE_DIR to the directory that your runs are in")
	}
	// A copy of a damaged database would pass for a backup.
	if err := checkDatabase(ctx, dir, true); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", uri(dir.Path(DatabaseFile))+"?mode=rw&_pragma=busy_timeout=10000")
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	err = conn.Raw(func(driver any) error {
		backup, err := driver.(interface {
			NewBackup(string) (*sqlite.Backup, error)
		}).NewBackup(uri(path))
		if err != nil {
			return err
		}
		// In one step, which is one read transaction: between steps, a write would make it start over.
		_, err = backup.Step(-1)
		return errors.Join(err, backup.Finish())
	})
	if err != nil {
		return fmt.Errorf("copy the database: %w", err)
	}
	return nil
}

func uri(path string) string { return "file:" + sqlConfig(path, nil).DatabaseName }
