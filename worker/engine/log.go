package engine

import (
	"errors"
	"fmt"
	"log"
	"strings"

	"go.temporal.io/server/common/log/tag"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/slipway-dev/slipway/worker/statedir"
)

const (
	logFile = "engine.log"
	logMiB  = 4
)

var errFatal = errors.New("the embedded engine cannot go on")

// serverLog writes the server's errors to a file, and watches them for a full
// disk or a damaged database, which the server itself would retry for ever.
type serverLog struct {
	dir   statedir.Dir
	out   *log.Logger
	fault func(error)
}

// openLog is called only by the process that hosts the server, so no two processes rotate the file.
func openLog(dir statedir.Dir, fault func(error)) *serverLog {
	out := &lumberjack.Logger{Filename: dir.Path(logFile), MaxSize: logMiB, MaxBackups: 1}
	// The file is opened now and stays open: the server's goroutines log for a while after it has stopped.
	_, _ = out.Write(nil)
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
