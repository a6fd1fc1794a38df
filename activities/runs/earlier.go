package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Search says which of this installation's runs are wanted. Dry runs of the command line never are.
type Search struct {
	Workflow string `json:"workflow"`
	// Sites are the pins that a run must have, under any connection's name.
	Sites []string `json:"sites"`
	// Names, if set, are those of which a run must be about one.
	Names []string `json:"names,omitempty"`
	// Indexed is true if the namespace has the search attributes. Without them, only a run's ID can say what it is about.
	Indexed bool `json:"indexed,omitempty"`
}

// Earlier is a run that a Search found.
type Earlier struct {
	Info *workflowpb.WorkflowExecutionInfo
	Memo api.Memo
	Open bool
}

// ID is the run's workflow ID.
func (e Earlier) ID() string { return e.Info.GetExecution().GetWorkflowId() }

// RunID is Temporal's run ID.
func (e Earlier) RunID() string { return e.Info.GetExecution().GetRunId() }

// Subject is what the run's ID says that it is about.
func (e Earlier) Subject() string {
	_, rest, _ := strings.Cut(e.ID(), "/")
	subject, _, _ := strings.Cut(rest, "@")
	return subject
}

// Names lists what the run is known to be about, as keywords.
func (e Earlier) Names() []string {
	var names []string
	_ = json.Unmarshal(e.Info.GetSearchAttributes().GetIndexedFields()[api.SearchResource].GetData(), &names) // it may have none
	return append(names, text.Keyword(e.Subject()))
}

// Began reports whether the run has started a step whose name has that prefix.
func (e Earlier) Began(prefix string) bool {
	return slices.ContainsFunc(e.Memo.Report("", "").Steps, func(s api.Step) bool {
		return strings.HasPrefix(s.Name, prefix) && s.State != api.StepPlanned && s.State != api.StepSkipped
	})
}

func (s Search) query() string {
	query := "WorkflowType = '" + s.Workflow + "' AND WorkflowId NOT STARTS_WITH 'plan/'"
	var either []string
	for _, name := range s.Names {
		// A keyword holds no quote.
		if name = text.Keyword(name); s.Indexed {
			either = append(either, "'"+name+"'")
		} else {
			either = append(either, "WorkflowId STARTS_WITH '"+api.RunIDOf(s.Workflow, name)+"'")
		}
	}
	switch {
	case len(either) == 0:
		return query
	case s.Indexed:
		return query + " AND " + api.SearchResource + " IN (" + strings.Join(either, ", ") + ")"
	default:
		return query + " AND (" + strings.Join(either, " OR ") + ")"
	}
}

// Search returns the runs that Temporal still keeps, the latest first.
func (c *Client) Search(ctx context.Context, s Search) (found []Earlier, err error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: s.query(), PageSize: 500}
	for more := true; more; more = len(request.GetNextPageToken()) > 0 {
		page, err := c.Temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list the earlier runs of %s: %w", s.Workflow, err)
		}
		request.NextPageToken = page.GetNextPageToken()
		for _, info := range page.GetExecutions() {
			if info, err = c.upToDate(ctx, info); err != nil {
				return nil, err
			}
			mirror, open := MemoOf(info)
			pins := slices.Collect(maps.Values(mirror.Pins))
			if !slices.ContainsFunc(s.Sites, func(site string) bool { return !slices.Contains(pins, site) }) {
				found = append(found, Earlier{Info: info, Memo: mirror, Open: open})
			}
		}
	}
	slices.SortFunc(found, func(a, b Earlier) int { return b.Info.GetStartTime().AsTime().Compare(a.Info.GetStartTime().AsTime()) })
	return found, nil
}

// upToDate asks about a run that the index has as open, since it lags: the more so if the engine stopped right after the run.
func (c *Client) upToDate(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) (*workflowpb.WorkflowExecutionInfo, error) {
	if info.GetStatus() != enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return info, nil
	}
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
	if err != nil {
		return nil, fmt.Errorf("look up run %s: %w", info.GetExecution().GetWorkflowId(), err)
	}
	return described.GetWorkflowExecutionInfo(), nil
}

// ReportOf returns a run's report with its output, which an open or a terminated run has only if it is or was stuck.
func (c *Client) ReportOf(ctx context.Context, e Earlier) (api.Report, error) {
	if e.Open || e.Memo.Outcome == "" {
		return e.Memo.Report(e.Info.GetType().GetName(), e.ID()), nil
	}
	return Result(ctx, c.Temporal.GetWorkflow(ctx, e.ID(), e.RunID()))
}

// ReportOfID is ReportOf for the latest run with an ID.
func (c *Client) ReportOfID(ctx context.Context, id string) (api.Report, error) {
	info, err := c.describe(ctx, id, "")
	if info == nil {
		return api.Report{}, err
	}
	mirror, open := MemoOf(info)
	return c.ReportOf(ctx, Earlier{Info: info, Memo: mirror, Open: open})
}
