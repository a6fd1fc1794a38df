package worker

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows"
)

const isOpen = "ExecutionStatus = 'Running'"

// isIndexed reports whether a namespace is known to have slipway's search attributes, with the right types.
func isIndexed(ctx context.Context, c client.Client, namespace string) (bool, error) {
	listed, err := c.OperatorService().ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err)
	_, unknown := errors.AsType[*serviceerror.Unimplemented](err)
	if err != nil && !denied && !unknown {
		return false, fmt.Errorf("list the search attributes of namespace %s: %w", namespace, err)
	}
	types := listed.GetCustomAttributes()
	return types[api.SearchOutcome] == enumspb.INDEXED_VALUE_TYPE_KEYWORD && types[api.SearchResource] == enumspb.INDEXED_VALUE_TYPE_KEYWORD_LIST, nil
}

// ErrNotIndexed says how to give the namespace its search attributes.
func (h *Host) ErrNotIndexed() *api.Error {
	return api.Errorf(api.InvalidSettings, "runs cannot be filtered by outcome or resource: namespace %s shows no search attributes %s and %s",
		h.Namespace, api.SearchOutcome, api.SearchResource).
		WithHint("run `temporal operator search-attribute create --namespace %s --name %s --type Keyword --name %s --type KeywordList`, then restart the workers",
			text.Shell(h.Namespace), api.SearchOutcome, api.SearchResource)
}

// Filter picks runs. A run must match every field that is set, and one value of each.
type Filter struct {
	Open      bool
	Workflows []string
	Outcomes  []api.Outcome
	Resources []string
}

// OutcomeQuery finds the runs with an outcome.
func OutcomeQuery(outcome api.Outcome) string {
	query := api.SearchOutcome + " = " + quote(string(outcome))
	if outcome == api.Stuck {
		// A stuck run that was terminated is still indexed as stuck.
		return "(" + query + " AND " + isOpen + ")"
	}
	return query
}

// query lets every open run through a filter by outcome: the index lags, so the caller must look at those itself.
func (f Filter) query() string {
	if len(f.Workflows) == 0 {
		f.Workflows = workflows.Names()
	}
	clauses := []string{"WorkflowType IN " + list(f.Workflows, strings.TrimSpace)}
	if f.Open {
		clauses = append(clauses, isOpen)
	}
	if len(f.Outcomes) > 0 {
		either := []string{isOpen}
		for _, outcome := range f.Outcomes {
			either = append(either, OutcomeQuery(outcome))
		}
		clauses = append(clauses, "("+strings.Join(either, " OR ")+")")
	}
	if len(f.Resources) > 0 {
		clauses = append(clauses, api.SearchResource+" IN "+list(f.Resources, text.Keyword))
	}
	return strings.Join(clauses, " AND ")
}

func list(values []string, clean func(string) string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(clean(value))
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}

// quote is for names of slipway's own, and for keywords, neither of which holds a quote.
func quote(value string) string { return "'" + value + "'" }

// Search lists runs as Temporal's index has them, the open ones first. A filter by outcome also yields every open one.
func (h *Host) Search(ctx context.Context, f Filter) iter.Seq2[*workflowpb.WorkflowExecutionInfo, error] {
	return func(yield func(*workflowpb.WorkflowExecutionInfo, error) bool) {
		if !h.Indexed && len(f.Outcomes)+len(f.Resources) > 0 {
			yield(nil, h.ErrNotIndexed())
			return
		}
		request := &workflowservice.ListWorkflowExecutionsRequest{Query: f.query(), PageSize: 200}
		for {
			page, err := h.Client.ListWorkflow(ctx, request)
			if err != nil {
				yield(nil, fmt.Errorf("list the runs: %w", err))
				return
			}
			for _, info := range page.GetExecutions() {
				if !yield(info, nil) {
					return
				}
			}
			request.NextPageToken = page.GetNextPageToken()
			if len(request.GetNextPageToken()) == 0 {
				return
			}
			// The database may sort every match again for each page.
			request.PageSize = 1000
		}
	}
}
