package provider

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
)

// isSettled is true for a resource that has nothing to do. Its plan asks no system and starts no engine.
func isSettled(ctx context.Context, request resource.ModifyPlanRequest) bool {
	var drift types.List
	return request.Plan.Raw.Equal(request.State.Raw) && !request.State.GetAttribute(ctx, path.Root("drift"), &drift).HasError() && drift.IsNull()
}

func (r machineResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	if refusesReplacement(ctx, request, response) || r.site.fates.refusesClash(ctx, "machine", "hostname", request, response) || isSettled(ctx, request) {
		return
	}
	diags := &response.Diagnostics
	var c machineChange
	diags.Append(request.State.Get(ctx, &c.state)...)
	diags.Append(request.Plan.Get(ctx, &c.planned)...)
	diags.Append(request.Config.Get(ctx, &c.config)...)
	if c.applied = applied.read(ctx, request.Private, diags); diags.HasError() {
		return
	}
	if c.planned == nil {
		if in, err := r.destruction(c.state); !failed(diags, err) {
			r.site.planDestroy(ctx, c.state.Hostname.ValueString(), in, response)
		}
		return
	}
	if failed(diags, c.check()) {
		return
	}
	c.planned.Drift = noTexts
	if c.state != nil {
		c.keepKnown()
	}
	switch known := request.Config.Raw.IsFullyKnown(); {
	case !known && c.state != nil && (c.reinstalls() || c.config.Reinstall.IsUnknown()):
		failed(diags, errUnseen("a reinstall"))
	case !known:
		c.planned.Plan = leaveToApply(diags)
		if !c.config.Deploy.IsNull() && !c.state.isDeployed() {
			diags.AddWarning("The apply may deploy "+cmp.Or(c.config.Hostname.ValueString(), "this machine"), "That overwrites its disks (IRREVERSIBLE).")
		}
		c.planned.Status, c.planned.Addresses = types.StringUnknown(), types.ListUnknown(types.StringType)
	default:
		p, err := r.plan(ctx, c, diags)
		failed(diags, err)
		c.planned.Plan = p.value(ctx, diags)
	}
	diags.Append(response.Plan.Set(ctx, c.planned)...)
}

// keepKnown spares whatever depends on the machine a "known after apply" for what the change leaves alone.
func (c machineChange) keepKnown() {
	c.planned.ID, c.planned.Status, c.planned.Addresses = c.state.ID, c.state.Status, c.state.Addresses
	keep := func(planned *types.String, config, state types.String) {
		if config.IsNull() {
			*planned = state
		}
	}
	keep(&c.planned.Serial, c.config.Serial, c.state.Serial)
	keep(&c.planned.Zone, c.config.Zone, c.state.Zone)
	keep(&c.planned.Pool, c.config.Pool, c.state.Pool)
	keep(&c.planned.Domain, c.config.Domain, c.state.Domain)
}

func (r machineResource) plan(ctx context.Context, c machineChange, diags *diag.Diagnostics) (plan, error) {
	// Both are made for any change, so that a slip in them does not wait for the day on which they are needed.
	enrollment, err := r.enrollment(c.config)
	if err != nil {
		return nil, err
	}
	if _, err := r.decommission(c.config, c.config.Hostname); err != nil {
		return nil, err
	}
	if c.state == nil {
		p, err := r.site.plan(ctx, diags, enrollment)
		if err == nil && len(p) == 0 {
			diags.AddWarning("MAAS has "+enrollment.Hostname+" already", "It is as the manifest asks, so the apply only takes it into the state.")
		}
		return p, err
	}
	if in, err := r.destruction(c.state); err == nil && !c.state.Drift.IsNull() && r.site.isBeingDestroyed(ctx, in, diags) {
		return nil, nil
	}
	requests, err := r.requests(ctx, c)
	if err != nil {
		return nil, err
	}
	p, err := r.site.plan(ctx, diags, requests...)
	if err != nil {
		return nil, c.withReinstallHint(err)
	}
	installs := slices.IndexFunc(requests, func(in api.Input) bool { return in.Workflow() != api.UpdateMachine && p.hashOf(in) != "" })
	if installs < 0 {
		return p, nil
	}
	if c.config.Hostname.ValueString() != c.state.Hostname.ValueString() {
		return nil, api.Errorf(api.InvalidInput, "hostname: a plan to lay out or deploy %s is for that name, and would not hold after the rename", c.state.Hostname.ValueString()).
			WithHint("apply the new hostname first, by itself")
	}
	c.planned.Status, c.planned.Addresses = types.StringUnknown(), types.ListUnknown(types.StringType)
	if requests[installs].Workflow() == api.ConfigureMachine {
		err = r.requireConfigurable(ctx, requests[installs])
	}
	return p, err
}

// withReinstallHint replaces the command's advice for a machine that runs something else, since here reinstall is a number.
func (c machineChange) withReinstallHint(err error) error {
	run, ended := errors.AsType[unfinished](err)
	if !ended || run.Workflow != api.DeployMachine || run.Outcome != api.Refused || run.Report.Error.Type != api.MachineInUse || c.reinstalls() || !c.state.isDeployed() {
		return err
	}
	if c.state.imported() {
		run.Report.Error = run.Report.Error.WithHint("first apply a deploy and a layout that say what it has now")
	} else {
		run.Report.Error = run.Report.Error.WithHint("if nothing on it is needed any more, set reinstall = %d", c.state.Reinstall.ValueInt64()+1)
	}
	return run
}

// requireConfigurable plans as the real run will. A dry run shows a layout's diff even for a machine that cannot be changed.
func (r machineResource) requireConfigurable(ctx context.Context, in api.Input) error {
	look, err := r.site.look(ctx)
	if err == nil {
		_, err = look.Steps(in)
	}
	return err
}
