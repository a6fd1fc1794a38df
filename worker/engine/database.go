package engine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/slipway-dev/slipway/worker/statedir"
)

const (
	// DatabaseFile holds every run.
	DatabaseFile = "temporal.db"
	// createdFile says that there has been a database, so that a lost one is never taken for a first start.
	createdFile = "temporal.created"

	retention = 90 * 24 * time.Hour
	// minFree is the room below which the engine does not start: a run that cannot be recorded must not begin.
	minFree = 8 << 20
	// fullCheckLimit is the size up to which every page is checked at each start. Beyond it damage shows when it is read.
	fullCheckLimit = 32 << 20
)

// sqlConfig escapes the path, because the server pastes it into a URI.
func sqlConfig(path string, pragmas map[string]string) *config.SQL {
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: (&url.URL{Path: path}).EscapedPath(), ConnectAttributes: pragmas}
}

// openDatabase returns the settings of a database that is there and whole.
func openDatabase(ctx context.Context, dir statedir.Dir) (*config.SQL, error) {
	var disk syscall.Statfs_t
	if syscall.Statfs(string(dir), &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < minFree {
		return nil, dir.ErrFull()
	}
	path := dir.Path(DatabaseFile)
	_, neverCreated := os.Stat(dir.Path(createdFile))
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && neverCreated != nil:
		err = createDatabase(dir)
	case errors.Is(err, fs.ErrNotExist):
		err = errDamaged(dir, "the file is missing")
	case err == nil && info.Size() == 0:
		// SQLite would take it for a new database, and throw its log away.
		err = errDamaged(dir, "the file is empty")
	case err == nil:
		err = checkDatabase(ctx, dir, info.Size() <= fullCheckLimit)
	}
	if err == nil && neverCreated != nil {
		err = dir.Write(createdFile, nil)
	}
	// A committed step must survive a power cut, hence synchronous=2.
	return sqlConfig(path, map[string]string{
		"mode": "rw", "journal_mode": "wal", "synchronous": "2", "busy_timeout": "10000",
		// For fleets: up to 32 MiB of pages in memory, and no temporary file for each statement that has a trigger.
		"cache_size": "-32768", "temp_store": "memory", "wal_autocheckpoint": "4000",
	}), dir.Explain(err)
}

// createDatabase builds the database under another name, so that a crash cannot leave half a schema.
func createDatabase(dir statedir.Dir) error {
	stale, _ := os.ReadDir(string(dir))
	for _, entry := range stale {
		if strings.HasPrefix(entry.Name(), DatabaseFile+".") && filepath.Ext(entry.Name()) == ".new" {
			_ = os.Remove(dir.Path(entry.Name()))
		}
	}
	draft, err := os.CreateTemp(string(dir), DatabaseFile+".*.new")
	if err != nil {
		return err
	}
	if err := draft.Close(); err != nil {
		return err
	}
	settings := sqlConfig(draft.Name(), map[string]string{"mode": "rw", "journal_mode": "off", "synchronous": "0"})
	namespace, err := sqliteschema.NewNamespaceConfig(clusterName, Namespace, false, nil)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	namespace.Detail.Config.CustomSearchAttributeAliases = attributeColumns
	if err = sqliteschema.SetupSchema(settings); err == nil {
		err = sqliteschema.CreateNamespaces(settings, namespace)
	}
	if err == nil {
		err = dropSpareIndexes(draft.Name())
	}
	if err != nil {
		return errors.Join(storageFault(dir, err.Error()), fmt.Errorf("create the database: %w", err))
	}
	return dir.Install(draft.Name(), DatabaseFile)
}

func checkDatabase(ctx context.Context, dir statedir.Dir, everyPage bool) error {
	db, err := sql.Open("sqlite", uri(dir.Path(DatabaseFile))+"?mode=rw&_pragma=busy_timeout=10000")
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	verdict := "ok"
	var id []byte
	err = db.QueryRowContext(ctx, "SELECT id FROM namespaces WHERE name = ?", Namespace).Scan(&id)
	if err == nil && everyPage {
		err = db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		if fault := storageFault(dir, err.Error()); fault != nil {
			return fault
		}
		return errDamaged(dir, err.Error())
	case verdict != "ok":
		return errDamaged(dir, verdict)
	default:
		return nil
	}
}

// storageFault recognises SQLite's words for a fault that no retry will mend. The server passes them on only as text.
func storageFault(dir statedir.Dir, message string) error {
	switch {
	case strings.Contains(message, "database or disk is full"):
		return dir.ErrFull()
	case strings.Contains(message, "disk I/O error"):
		return fmt.Errorf("the disk that holds %s is full or failing; fix that and repeat the command, which carries on where it stopped", dir)
	case strings.Contains(message, "database disk image is malformed"), strings.Contains(message, "file is not a database"):
		return errDamaged(dir, "SQLite cannot read it")
	default:
		return nil
	}
}

func errDamaged(dir statedir.Dir, how string) error {
	return fmt.Errorf("the database %s is damaged (%s) and was left as it is; restore the state directory from a backup, "+
		"or move it aside to start afresh without its runs", dir.Path(DatabaseFile), strings.Join(strings.Fields(how), " "))
}
