package provider

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/inventory"
)

// Read asks MAAS, and needs no engine.
func (r machineResource) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	diags := &response.Diagnostics
	var state machine
	diags.Append(request.State.Get(ctx, &state)...)
	look, err := r.site.refresh()
	if failed(diags, err) {
		return
	}
	seen, err := sightIn(look, state.ID, &state)
	if failed(diags, err) {
		return
	}
	if seen == nil {
		if !failed(diags, requireSameMAAS(&state, lastSeenIn.read(ctx, request.Private, diags), look.MAAS())) {
			// OpenTofu hands the private state on to the plan of the create, which is no replacement.
			exists.write(ctx, response.Private, false, diags)
			response.State.RemoveResource(ctx)
		}
		return
	}
	lastSeenIn.write(ctx, response.Private, seen.MAAS, diags)
	drift, err := r.installationDrift(look, &state, seen)
	if failed(diags, err) {
		return
	}
	state.refresh(seen, slices.Concat(seen.PowerDrift, drift))
	diags.Append(response.State.Set(ctx, &state)...)
}

// requireSameMAAS keeps another site's word from counting as "gone": a destroy would then pass with nothing erased, and an apply enroll a server that is in use.
func requireSameMAAS(m *machine, was, now string) error {
	if was == "" || was == now {
		return nil
	}
	return api.Errorf(api.InvalidSettings, "%s was last seen in MAAS %s, but the connection leads to %s, which does not have it", m.Hostname.ValueString(), was, now).
		WithHint("check MAAS_API_URL and the provider's connection; if the machine is gone, `tofu state rm` it")
}

func (m *machine) refresh(seen *inventory.Sighting, drift []string) {
	m.Hostname = sameBut(m.Hostname, seen.Hostname)
	m.Zone, m.Pool, m.Domain = types.StringValue(seen.Zone.Name), types.StringValue(seen.Pool.Name), types.StringValue(seen.Domain.Name)
	if m.Serial.ValueString() == "" || seen.HasOtherSerial(m.Serial.ValueString()) {
		m.Serial = types.StringValue(seen.Serial())
	}
	if !m.Tags.IsNull() {
		m.Tags = setOf(slices.DeleteFunc(textsOf(m.Tags), func(tag string) bool { return !slices.Contains(seen.Tags, tag) }))
	}
	m.Status, m.Addresses = types.StringValue(seen.StatusName), listOf(seen.Addresses)
	if m.Drift, m.Plan = noTexts, noPlan; len(drift) > 0 {
		m.Drift = listOf(drift)
	}
}

// sameBut keeps the manifest's spelling of a name that differs only in case.
func sameBut(written types.String, found string) types.String {
	if strings.EqualFold(written.ValueString(), found) {
		return written
	}
	return types.StringValue(found)
}

// installationDrift is what the workflow's own plan would change. That goes by MACs and serials, so a NIC's or a disk's new name is none.
func (r machineResource) installationDrift(look *inventory.Look, state *machine, seen *inventory.Sighting) (drift []string, err error) {
	if !state.Deploy.IsNull() && !seen.IsDeployed() {
		return []string{"it is " + seen.StatusName + ", not Deployed"}, nil
	}
	// A node that is down is its cluster's business, so the join is not looked at again.
	in, err := r.installation(state, state.ID, types.ObjectNull(nil))
	var steps []api.Step
	if in != nil && err == nil {
		in.Common().DryRun = true
		steps, err = look.Steps(in)
	}
	if failure := api.AsError(err); failure != nil && !slices.Contains(unanswered, failure.Type) {
		// The manifest may have been corrected already, so it is for the plan to refuse.
		return []string{failure.Message}, nil
	}
	for _, step := range steps {
		drift = append(append(drift, step.Summary), step.Details...)
	}
	return drift, err
}

// unanswered are the errors that say nothing about a resource.
var unanswered = []api.ErrorType{api.SystemUnavailable, api.PermissionDenied, api.InvalidSettings, api.SecretUnavailable, api.Cancelled, api.Internal}

func sightIn(look *inventory.Look, systemID types.String, m *machine) (*inventory.Sighting, error) {
	power, err := m.power()
	if err != nil {
		return nil, err
	}
	return look.Machine(systemID.ValueString(), power.Type, power.Parameters)
}

// sight takes a new look at a machine that should be there.
func (r machineResource) sight(ctx context.Context, systemID types.String, m *machine) (*inventory.Sighting, error) {
	look, err := r.site.look(ctx)
	if err != nil {
		return nil, err
	}
	seen, err := sightIn(look, systemID, m)
	if seen == nil && err == nil {
		err = api.Errorf(api.ChangedMeanwhile, "MAAS no longer has machine %s", systemID.ValueString()).WithHint("make a new plan, with a refresh")
	}
	return seen, err
}

// ImportState takes a hostname, a system ID or a MAC.
func (r machineResource) ImportState(ctx context.Context, request resource.ImportStateRequest, response *resource.ImportStateResponse) {
	diags := &response.Diagnostics
	look, err := r.site.refresh()
	if failed(diags, err) || failed(diags, (&api.DeployInput{Machine: request.ID}).Validate().Err()) {
		return
	}
	systemID, err := look.SystemID(request.ID)
	if !failed(diags, err) {
		diags.Append(response.State.SetAttribute(ctx, path.Root("id"), systemID)...)
		diags.Append(response.State.SetAttribute(ctx, path.Root("deletion_protection"), true)...)
	}
}
