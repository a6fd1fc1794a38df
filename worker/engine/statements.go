package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"reflect"

	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	serversql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/resolver"
)

// maxStatements is several times what the server has. Only lists of IDs and people's queries vary.
const maxStatements = 300

// keepStatements has the server prepare each of its SQL statements once; parsing them anew took a tenth
// of a fleet's processor time. The server has no setting for it, and none for its driver. But it keeps one
// handle for each database as long as the process lives, so this opens that handle first and changes what is behind it.
func keepStatements(database *config.SQL) error {
	handle, err := serverHandle(database)
	if err != nil {
		return err
	}
	plain := handle.DB
	handle.DB = sql.OpenDB(keepingConnector{plain.Driver(), dataSource(database)})
	handle.SetMaxOpenConns(1)
	return errors.Join(handle.PingContext(context.Background()), plain.Close())
}

// serverHandle reaches into a private field, so a test checks it against each version of the server.
func serverHandle(database *config.SQL) (*sqlx.DB, error) {
	opened, err := serversql.NewSQLDB(sqlplugin.DbKindMain, database, resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return nil, err
	}
	field := reflect.ValueOf(opened).Elem().FieldByName("db")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*sqlx.DB]() {
		return nil, errors.New("this version of Temporal keeps its database handle elsewhere")
	}
	return (*sqlx.DB)(field.UnsafePointer()), nil
}

// dataSource is the name under which the server would open the database.
func dataSource(database *config.SQL) string {
	parameters := url.Values{"_time_format": {"sqlite"}}
	for name, value := range database.ConnectAttributes {
		if name == "mode" {
			parameters.Set(name, value)
		} else {
			parameters.Add("_pragma", name+"="+value)
		}
	}
	return "file:" + database.DatabaseName + "?" + parameters.Encode()
}

type keepingConnector struct {
	driver driver.Driver
	source string
}

func (k keepingConnector) Driver() driver.Driver { return k.driver }

func (k keepingConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := k.driver.Open(k.source)
	if err != nil {
		return nil, err
	}
	return &keepingConn{conn.(sqliteConn), map[string]sqliteStatement{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.SessionResetter
	driver.Validator
}

type sqliteStatement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// keepingConn needs no lock: database/sql uses a connection from one goroutine at a time.
type keepingConn struct {
	sqliteConn
	// idle are the prepared statements that are not in use.
	idle map[string]sqliteStatement
}

func (c *keepingConn) borrow(query string) (sqliteStatement, error) {
	if statement, kept := c.idle[query]; kept {
		delete(c.idle, query)
		return statement, nil
	}
	statement, err := c.Prepare(query)
	if err != nil {
		return nil, err
	}
	return statement.(sqliteStatement), nil
}

// giveBack keeps a statement, unless it has failed.
func (c *keepingConn) giveBack(query string, statement sqliteStatement, failure error) {
	if failure != nil || c.idle[query] != nil {
		_ = statement.Close()
		return
	}
	if len(c.idle) == maxStatements {
		c.forget()
	}
	c.idle[query] = statement
}

func (c *keepingConn) forget() {
	for _, statement := range c.idle {
		_ = statement.Close()
	}
	clear(c.idle)
}

func (c *keepingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	statement, err := c.borrow(query)
	if err != nil {
		return nil, err
	}
	// A write is brief, and watching its context would cost a goroutine.
	result, err := statement.ExecContext(context.WithoutCancel(ctx), args)
	c.giveBack(query, statement, err)
	return result, err
}

func (c *keepingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	statement, err := c.borrow(query)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(ctx, args)
	if err != nil {
		c.giveBack(query, statement, err)
		return nil, err
	}
	return borrowedRows{rows, func(err error) { c.giveBack(query, statement, err) }}, nil
}

func (c *keepingConn) Close() error {
	c.forget()
	return c.sqliteConn.Close()
}

type borrowedRows struct {
	driver.Rows
	closed func(error)
}

func (r borrowedRows) Close() error {
	err := r.Rows.Close()
	r.closed(err)
	return err
}
