package maas

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// proveErase judges a release that has ended by MAAS's records of it.
func (c *Client) proveErase(ctx context.Context, in ReleaseRequest, m machine) (Released, error) {
	wipe, err := c.latestWipe(ctx, m.SystemID)
	if err != nil {
		return Released{}, err
	}
	if wipe.set <= in.LastWipe || !wipe.passed {
		return c.judgeUnrecorded(ctx, in, m, wipe.set > in.LastWipe)
	}
	done, left := readWipe(wipe.output, m.particulars().Disks)
	switch {
	case len(left) > 0 && in.Erase == api.EraseNone:
		task.Warn(ctx, "the site's own erase of %s was not whole: %s", m.Hostname, strings.Join(left, "; "))
		return Released{Row: m.Row, Erase: api.EraseUnknown, Unproven: true, Wipes: wipesOf(wipe.output)}, nil
	case len(left) > 0:
		return Released{}, api.Errorf(api.EraseFailed, "%s was released, but not every disk was erased: %s", m.Hostname, strings.Join(left, "; ")).
			WithHint("its record is kept, and MAAS offers it as Ready; %s", mendOrDestroy)
	case done == api.EraseQuick && (in.Erase == api.EraseFull || in.Erase == api.EraseSecure):
		return Released{}, api.Errorf(api.EraseFailed, "MAAS gave %s only a quick erase, not the %s one that was asked for", m.Hostname, in.Erase).
			WithHint("its record is kept; a site that erases on every release never writes zeros, so switch that off in MAAS's storage settings, then retry")
	case in.Erase == api.EraseSecure && done == api.EraseFull:
		task.Warn(ctx, "%s was not securely erased: MAAS overwrote at least one disk with zeros instead", m.Hostname)
	}
	return Released{Row: m.Row, Erase: done, Wipes: wipesOf(wipe.output)}, nil
}

// readWipes returns nothing if the script's output is older than the release, or than a deployment.
func (c *Client) readWipes(ctx context.Context, in ReleaseRequest) ([]api.DeviceWipe, error) {
	m, err := c.mustRead(ctx, in.Seen.SystemID)
	if err != nil || m.Installation != in.Seen.Installation {
		return nil, err
	}
	wipe, err := c.latestWipe(ctx, m.SystemID)
	if err != nil || wipe.set <= in.LastWipe {
		return nil, err
	}
	return wipesOf(wipe.output), nil
}

const mendOrDestroy = "repair the disk and retry; or destroy the disk, abandon the run, and decommission with --erase none --allow-deployed"

// errReleaseFailed names the disks that a wipe script which broke off had not finished.
func (c *Client) errReleaseFailed(ctx context.Context, in ReleaseRequest, m machine) error {
	failure := api.Errorf(api.EraseFailed, "%s ended in status %s: %s", m.Hostname, m.StatusName, c.reason(ctx, m))
	if wipe, err := c.latestWipe(ctx, m.SystemID); err == nil && wipe.set > in.LastWipe && wipeList.MatchString(wipe.output) {
		if _, left := readWipe(wipe.output, m.particulars().Disks); len(left) > 0 {
			failure.Message += "; " + strings.Join(left, "; ")
			return failure.WithHint("its record is kept; %s", mendOrDestroy)
		}
	}
	return failure.WithHint("its disks may still hold data, so its record is kept; retry releases it again")
}

// judgeUnrecorded is for a release that left no output of the wipe script. begun is true if MAAS listed the script for it.
func (c *Client) judgeUnrecorded(ctx context.Context, in ReleaseRequest, m machine, begun bool) (Released, error) {
	erased, err := c.changedStatus(ctx, in, "From 'Disk erasing' to 'Releasing'", "From 'Disk erasing' to 'Ready'")
	switch {
	case err != nil:
		return Released{}, err
	case erased && (!begun || in.Erase == api.EraseNone):
		// MAAS 3.4 has no release scripts, so there is no output to be had.
		task.Warn(ctx, "MAAS says that it erased %s, but keeps no account of each disk or of the method", m.Hostname)
		return Released{Row: m.Row, Erase: api.EraseUnknown, Unproven: true}, nil
	case in.Erase == api.EraseNone:
		return Released{Row: m.Row, Erase: api.EraseNone}, nil
	default:
		return Released{}, api.Errorf(api.EraseFailed, "%s was released, but nothing in MAAS shows that its disks were erased", m.Hostname).
			WithHint("its record is kept; retry erases it again")
	}
}

type wipe struct {
	set    int
	passed bool
	output string
}

func (c *Client) latestWipe(ctx context.Context, systemID string) (latest wipe, err error) {
	sets, err := get[[]scriptSet](ctx, c, at("nodes", systemID, "results").with("include_output", "true").with("filters", wipeScript))
	for _, set := range sets {
		for _, result := range set.Results {
			if result.Name == wipeScript && set.ID > latest.set {
				output, _ := base64.StdEncoding.DecodeString(result.Output)
				latest = wipe{set: set.ID, passed: result.Status == scriptPassed, output: string(output)}
			}
		}
	}
	return latest, err
}
