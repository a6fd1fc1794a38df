package maas

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// CollectEvidence reads a machine's events and failed scripts. MAAS forgets both when the machine is deleted.
var CollectEvidence = task.Read(Tasks, "MAASCollectEvidence", "Save MAAS's events and script results", (*Client).collectEvidence)

// MAAS's numbers for the types of script set.
const (
	commissioningScripts = 0
	installationScripts  = 1
	testingScripts       = 2
)

// MAAS's numbers for the status of a script or a set.
const (
	scriptPending = 0
	scriptRunning = 1
	scriptPassed  = 2
	scriptAborted = 5
	scriptSkipped = 9
)

// These keep a report small.
const (
	evidenceLength = 1500
	evidenceCount  = 10
)

type scriptSet struct {
	ID      int `json:"id"`
	Type    int `json:"type"`
	Results []struct {
		Name       string `json:"name"`
		Status     int    `json:"status"`
		StatusName string `json:"status_name"`
		ExitStatus *int   `json:"exit_status"`
		Output     string `json:"output"`
	} `json:"results"`
}

func (c *Client) collectEvidence(ctx context.Context, systemID string) (api.Evidence, error) {
	scrub := c.scrubber(ctx, systemID)
	log, err := get[struct {
		Events []api.MachineEvent `json:"events"`
	}](ctx, c, at("events").do("query").with("id", systemID).with("limit", "20"))
	if err != nil {
		return api.Evidence{}, err
	}
	slices.Reverse(log.Events)
	for i := range log.Events {
		log.Events[i].Description = text.Clip(scrub(log.Events[i].Description), evidenceLength)
	}
	scripts, err := c.failedScripts(ctx, systemID, scrub)
	if isGone(err) {
		err = nil
	}
	return api.Evidence{Events: log.Events, Scripts: scripts}, err
}

// failedScripts lists what failed in the latest set of each type.
func (c *Client) failedScripts(ctx context.Context, systemID string, scrub func(string) string) ([]api.ScriptResult, error) {
	sets, err := get[[]scriptSet](ctx, c, at("nodes", systemID, "results").with("include_output", "true"))
	slices.SortFunc(sets, func(a, b scriptSet) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(b.ID, a.ID)) })
	var failed []api.ScriptResult
	for _, set := range slices.CompactFunc(sets, func(a, b scriptSet) bool { return a.Type == b.Type }) {
		for _, result := range set.Results {
			if slices.Contains([]int{scriptPending, scriptRunning, scriptPassed, scriptAborted, scriptSkipped}, result.Status) {
				continue
			}
			script := api.ScriptResult{Name: result.Name, Status: result.StatusName, ExitStatus: result.ExitStatus}
			// An installation log can quote user data, and the BMC script prints the account that it made.
			if output, err := base64.StdEncoding.DecodeString(result.Output); err == nil && set.Type != installationScripts && !strings.Contains(result.Name, "bmc-config") {
				whole := []rune(scrub(strings.TrimSpace(string(output))))
				script.Output = string(whole[max(len(whole)-evidenceLength, 0):])
			}
			failed = append(failed, script)
		}
	}
	return failed[:min(len(failed), evidenceCount)], err
}

// reason says why a machine is in its status. MAAS's own message mostly repeats the status.
func (c *Client) reason(ctx context.Context, m machine) string {
	// The caller has a failure to report, with or without this.
	events, _ := c.lastOperation(ctx, m.SystemID)
	var causes []string
	for _, e := range slices.Backward(events) {
		if e.Type == "Script" && strings.HasSuffix(e.Description, " failed") {
			causes = append(causes, "script "+e.Description)
		} else if e.Level == "ERROR" && e.Description != "" {
			causes = append(causes, e.Description)
		}
	}
	if len(causes) == 0 && !strings.EqualFold(m.StatusMessage, m.StatusName) {
		causes = append(causes, m.StatusMessage)
	}
	return cmp.Or(c.scrubber(ctx, m.SystemID)(text.Few(slices.Compact(causes), 5)), "MAAS gives no reason")
}
