package replay

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"

	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
)

// scrub takes the recording machine's name and directories out of a history.
func scrub(history *historypb.History) error {
	for _, event := range history.GetEvents() {
		if queue := event.GetWorkflowTaskScheduledEventAttributes().GetTaskQueue(); queue.GetNormalName() != "" {
			queue.Name = "sticky" // the real one names the host
		}
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	testDir := regexp.MustCompile(regexp.QuoteMeta(filepath.Join(os.TempDir(), "Test")) + `[^/"]*/\d+`)
	return proxy.VisitPayloads(context.Background(), history, proxy.VisitPayloadsOptions{
		Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
			// An etcd snapshot says where it was saved.
			for _, payload := range payloads {
				payload.Data = testDir.ReplaceAll(payload.Data, []byte("/scratch"))
				payload.Data = bytes.ReplaceAll(payload.Data, []byte(`"host":"`+host+`"`), []byte(`"host":"worker"`))
			}
			return payloads, nil
		},
	})
}
