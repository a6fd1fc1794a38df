package starter

import (
	"io"
	"log/slog"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

const (
	textLogs = "text"
	jsonLogs = "json"
)

// logSettings say how `serve` logs.
type logSettings struct{ format, level string }

// logKeys gives the SDK's keys slipway's names. Those that are the same on every line are dropped.
var logKeys = map[string]string{
	"WorkflowID": "id", "RunID": "run_id", "WorkflowType": "workflow", "Attempt": "attempt", "Error": "error",
	"ActivityType": "activity", "ActivityID": "activity_id",
	"Namespace": "", "TaskQueue": "", "WorkerID": "", "BuildID": "",
}

func (l logSettings) open(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(l.level)) != nil {
		return nil, api.Errorf(api.InvalidSettings, "the log level is %q, but must be debug, info, warn or error", l.level)
	}
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		switch key, known := logKeys[attr.Key]; {
		case !known:
			return attr
		case key == "":
			return slog.Attr{}
		default:
			return slog.Attr{Key: key, Value: attr.Value}
		}
	}}
	switch l.format {
	case textLogs:
		return slog.New(slog.NewTextHandler(w, options)), nil
	case jsonLogs:
		return slog.New(slog.NewJSONHandler(text.InertJSON{Writer: w}, options)), nil
	default:
		return nil, api.Errorf(api.InvalidSettings, "the log format is %q, but must be text or json", l.format)
	}
}
