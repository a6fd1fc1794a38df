package zos

import (
	"context"
	"encoding/json"

	"github.com/slipway-dev/slipway/activities/task"
)

// Shown is a deployment without its secrets.
type Shown struct {
	ContractID  uint64          `json:"contract_id"`
	NodeID      uint32          `json:"node_id"`
	NodeVersion Release         `json:"node_version,omitempty"`
	Version     uint32          `json:"version"`
	Description string          `json:"description"`
	Metadata    string          `json:"metadata"`
	Workloads   []ShownWorkload `json:"workloads"`
	// Settled is false while nothing shows that the last accepted update has run.
	Settled bool `json:"settled"`
}

// ShownWorkload is a workload without its secrets.
type ShownWorkload struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Version     uint32 `json:"version"`
	State       string `json:"state"`
	Message     string `json:"message,omitempty"`
	Description string `json:"description"`
	// Metadata is masked whole: the usual client keeps WireGuard keys in a network's.
	Metadata string          `json:"metadata,omitempty"`
	Data     json.RawMessage `json:"data"`
}

// Show reads a deployment.
func (c *Client) Show(ctx context.Context, contract uint64) (Shown, error) {
	at, _, err := c.locate(ctx, contract)
	if err != nil {
		return Shown{}, err
	}
	release, err := c.release(ctx, at)
	if err != nil {
		return Shown{}, err
	}
	log, err := c.changes(ctx, at)
	if err != nil {
		return Shown{}, err
	}
	d, err := c.get(ctx, at)
	shown := Shown{
		ContractID: contract, NodeID: at.Node, NodeVersion: release, Version: d.Version, Description: d.Description, Metadata: d.Metadata,
		Workloads: []ShownWorkload{}, Settled: lastJobPassed(d, log),
	}
	for _, w := range d.Workloads {
		if w.Metadata != "" {
			w.Metadata = masked
		}
		shown.Workloads = append(shown.Workloads, ShownWorkload{
			Name: w.Name, Type: w.Type, Version: w.Version, State: string(w.Result.State), Message: task.Redact(ctx, w.Result.Message),
			Description: w.Description, Metadata: w.Metadata, Data: json.RawMessage(w.Data.mask("", func(...string) {})),
		})
	}
	return shown, err
}
