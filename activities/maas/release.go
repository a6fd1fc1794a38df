package maas

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that release and erase a machine.
var (
	// PrepareRelease checks that the machine is still as it was seen, and notes where its records stand.
	PrepareRelease = task.Read(Tasks, "MAASPrepareRelease", "Check that the machine is as planned", (*Client).prepareRelease)
	// Release starts one release, however often it is repeated.
	Release = task.Change(Tasks, "MAASRelease", "Release the machine", (*Client).release)
	// AwaitReleased waits for the release to end, and finds the proof of the erase.
	AwaitReleased = task.Wait(Tasks, "MAASAwaitReleased", (*Client).awaitReleased)
	// ReadWipes returns what the wipe script said of each device in a release that has failed.
	ReadWipes = task.Read(Tasks, "MAASReadWipes", "Read what became of each disk", (*Client).readWipes)
	// AwaitIdle waits out a release that this run did not start.
	AwaitIdle = task.Wait(Tasks, "MAASAwaitIdle", func(c *Client, ctx context.Context, systemID string) (Row, error) {
		m, err := c.awaitLeaving(ctx, systemID, Releasing, DiskErasing)
		return m.Row, err
	})
)

// ReleaseRequest is the input of the release activities.
type ReleaseRequest struct {
	// Seen is the machine as the plan, or the step before, found it.
	Seen  Row       `json:"seen"`
	Erase api.Erase `json:"erase"`
	// Scripts are the site's own release scripts to run.
	Scripts []string `json:"scripts,omitempty"`
	// SiteErases is true if the plan said that the site erases every released machine.
	SiteErases bool `json:"site_erases,omitempty"`
	// Again is true for a retry, with which a person accepts what has become of a released machine.
	Again bool `json:"again,omitempty"`
	// LastEvent and LastWipe are the newest records from before the release. Only later ones are evidence of it.
	LastEvent int `json:"last_event,omitempty"`
	LastWipe  int `json:"last_wipe,omitempty"`
}

var givenUp = []Status{Ready, FailedDiskErasing, FailedReleasing}

// requireSameUse makes sure that consent to release one deployment is never spent on the next one.
func (c *Client) requireSameUse(ctx context.Context, seen, now Row) error {
	if err := requireSameMachine(seen, now, "release it"); err != nil {
		return err
	}
	same := now.Owner == seen.Owner && (now.Status == seen.Status || seen.Status == Deploying)
	if !now.Locked && (same || now.Status.In(givenUp...)) {
		return nil
	}
	if now.Status == Allocated {
		if ours, err := c.allocatedByUs(ctx, now.SystemID); ours || err != nil {
			return err
		}
	}
	return errTaken(now, "release it")
}

func (c *Client) prepareRelease(ctx context.Context, in ReleaseRequest) (ReleaseRequest, error) {
	m, err := c.mustRead(ctx, in.Seen.SystemID)
	if err != nil {
		return in, err
	}
	if in.Again && m.Status.In(givenUp...) {
		in.Seen.Results = m.Results
	}
	if err := c.requireSameUse(ctx, in.Seen, m.Row); err != nil {
		return in, err
	}
	events, err := c.events(ctx, at("events").with("id", m.SystemID).with("limit", "1"))
	if err != nil {
		return in, err
	}
	if len(events) > 0 {
		in.LastEvent = events[0].ID
	}
	wipe, err := c.latestWipe(ctx, m.SystemID)
	in.LastWipe = wipe.set
	return in, err
}

func (c *Client) release(ctx context.Context, in ReleaseRequest) (task.None, error) {
	m, err := c.mustRead(ctx, in.Seen.SystemID)
	if err != nil || m.Status.In(Releasing, DiskErasing) {
		return task.None{}, err
	}
	if m.Status.In(Ready, New, FailedDiskErasing, FailedReleasing) {
		// These look the same before a release and after one whose reply was lost.
		if sent, err := c.changedStatus(ctx, in, "to 'Releasing'", "to 'Disk erasing'"); sent || err != nil {
			return task.None{}, err
		}
	}
	if err := c.requireSameUse(ctx, in.Seen, m.Row); err != nil {
		return task.None{}, err
	}
	if m.Status == Ready && in.Erase == api.EraseNone && len(in.Scripts) == 0 {
		return task.None{}, nil
	}
	second, err := c.secondNameFor(ctx, in)
	if err != nil {
		return task.None{}, err
	}
	if m.Status == Ready {
		// Releasing a Ready machine succeeds, and erases nothing.
		if err := c.allocate(ctx, m.SystemID); err != nil {
			return task.None{}, err
		}
	}
	release := at("machines", m.SystemID).do("release").with("comment", task.ScopeOf(ctx).Owner.Mark())
	_, err = c.send(ctx, http.MethodPost, release.withErase(in.Erase, second).withScripts(in.Scripts))
	return task.None{}, againOnConflict(err)
}

// secondNameFor is "" where nothing is to be erased, since the name alone would start the wipe script.
func (c *Client) secondNameFor(ctx context.Context, in ReleaseRequest) (string, error) {
	if in.Erase == api.EraseNone {
		if !in.SiteErases {
			return "", nil
		}
		if still, err := c.siteErases(ctx); !still {
			return "", err
		}
	}
	return c.secondName(ctx)
}

// changedStatus reports whether, since the release was prepared, a status change was logged whose text ends in one of these ways.
func (c *Client) changedStatus(ctx context.Context, in ReleaseRequest, endings ...string) (bool, error) {
	events, err := c.events(ctx, at("events").with("id", in.Seen.SystemID).with("after", strconv.Itoa(in.LastEvent)).with("limit", "1000"))
	return slices.ContainsFunc(events, func(e event) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(e.Description, ending) })
	}), err
}

// Released is the result of AwaitReleased.
type Released struct {
	Row Row `json:"row"`
	// Erase is the weakest method that any disk got, or none.
	Erase api.Erase `json:"erase"`
	// Unproven is true after an erase of which MAAS has no account, disk by disk.
	Unproven bool             `json:"unproven,omitempty"`
	Wipes    []api.DeviceWipe `json:"wipes,omitempty"`
}

func (c *Client) awaitReleased(ctx context.Context, in ReleaseRequest) (Released, error) {
	m, err := c.awaitLeaving(ctx, in.Seen.SystemID, Releasing, DiskErasing)
	switch {
	case err != nil:
		return Released{}, err
	case m.Status.In(FailedDiskErasing, FailedReleasing), m.Status == in.Seen.Status && m.Status != Ready && m.Results == in.Seen.Results:
		return Released{}, c.errReleaseFailed(ctx, in, m)
	case !m.Status.In(Ready, New):
		return Released{}, errTaken(m.Row, "go on")
	case in.Erase != api.EraseNone && m.Installation != in.Seen.Installation:
		// No worker need have been watching, so the erase on record may be older than the data.
		return Released{}, api.Errorf(api.EraseFailed, "someone has deployed and released %s during the run, so its disks may hold new data", m.Hostname).
			WithHint("its record is kept; retry erases it again")
	}
	return c.proveErase(ctx, in, m)
}
