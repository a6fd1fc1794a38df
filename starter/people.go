package starter

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/slipway-dev/slipway/api"
)

// who names the person behind this command. Under sudo that is the one who typed it.
func (a *app) who() string {
	if name := a.Getenv("SLIPWAY_USER"); name != "" {
		return name
	}
	name := fmt.Sprintf("uid %d", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return cmp.Or(a.Getenv("SUDO_USER"), name) + "@" + cmp.Or(host, "localhost")
}

// nameTheUnnamed fills in, for other programs that did not say who they act for, the identity that Temporal recorded of them.
func (s *session) nameTheUnnamed(ctx context.Context, o *observation) {
	people := &o.report.People
	anonymous := people.ApprovedBy == api.Unnamed
	if people.StartedBy != "" && !anonymous {
		return
	}
	for events := s.Client.GetWorkflowHistory(ctx, o.report.ID, o.runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return
		}
		people.StartedBy = cmp.Or(people.StartedBy, event.GetWorkflowExecutionStartedEventAttributes().GetIdentity())
		if !anonymous {
			return
		}
		if update := event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest(); update.GetInput().GetName() == api.UpdateApprove {
			people.ApprovedBy = cmp.Or(update.GetMeta().GetIdentity(), api.Unnamed)
		}
	}
}
