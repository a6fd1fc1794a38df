package provider

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// privateState is what OpenTofu keeps for the provider beside a resource's attributes.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// note is an entry of the private state.
type note[T plan | time.Time | string | bool] string

const (
	// destroyPlan is what the plan of a destroy has shown, which has no attributes to be in.
	destroyPlan note[plan] = "destroy"
	// exists tells the second half of a replacement's plan from that of a create.
	exists note[bool] = "exists"
	// applied is when a machine's last apply ended.
	applied note[time.Time] = "applied"
	// lastSeenIn is the MAAS that last had a machine.
	lastSeenIn note[string] = "maas"
)

func (n note[T]) read(ctx context.Context, private privateState, diags *diag.Diagnostics) (value T) {
	kept, problems := private.GetKey(ctx, string(n))
	if diags.Append(problems...); len(kept) > 0 {
		failed(diags, json.Unmarshal(kept, &value))
	}
	return value
}

func (n note[T]) write(ctx context.Context, private privateState, value T, diags *diag.Diagnostics) {
	if kept, err := json.Marshal(value); !failed(diags, err) {
		diags.Append(private.SetKey(ctx, string(n), kept)...)
	}
}
