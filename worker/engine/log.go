package engine

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"go.temporal.io/server/common/log/tag"

	"github.com/slipway-dev/slipway/worker/statedir"
)

const (
	logFile  = "engine.log"
	logLimit = 4 << 20
)

var errFatal = errors.New("the embedded engine cannot go on")

// serverLog writes the server's errors to a file, and watches them for a full
// disk or a damaged database, which the server itself would retry for ever.
type serverLog struct {
	dir   statedir.Dir
	out   *log.Logger
	fault func(error)
}

func openLog(dir statedir.Dir, fault func(error)) *serverLog {
	path := dir.Path(logFile)
	if info, err := os.Stat(path); err == nil && info.Size() > logLimit {
		_ = os.Rename(path, path+".old")
	}
	out := io.Discard
	// The file stays open: the server's goroutines log for a while after it has stopped.
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		out = file
	}
	return &serverLog{dir: dir, out: log.New(out, "", log.LstdFlags|log.LUTC), fault: fault}
}

func (l *serverLog) write(message string, tags []tag.Tag) string {
	var line strings.Builder
	line.WriteString(message)
	for _, t := range tags {
		fmt.Fprintf(&line, " %s=%v", t.Key(), t.Value())
		// Only errors count: other tags may hold a user's text.
		if t.Key() == "error" {
			if fault := storageFault(l.dir, fmt.Sprint(t.Value())); fault != nil {
				l.fault(fault)
			}
		}
	}
	l.out.Print(line.String())
	return line.String()
}

func (l *serverLog) Debug(string, ...tag.Tag)               {}
func (l *serverLog) Info(string, ...tag.Tag)                {}
func (l *serverLog) Warn(string, ...tag.Tag)                {}
func (l *serverLog) Error(message string, tags ...tag.Tag)  { l.write(message, tags) }
func (l *serverLog) DPanic(message string, tags ...tag.Tag) { l.write(message, tags) }
func (l *serverLog) Panic(message string, tags ...tag.Tag)  { l.Fatal(message, tags...) }

// Fatal must not return. During a start, tryServer turns the panic into an error.
func (l *serverLog) Fatal(message string, tags ...tag.Tag) {
	panic(fmt.Errorf("%w: %s", errFatal, l.write(message, tags)))
}
