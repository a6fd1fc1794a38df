package nomad

import (
	"context"
	"fmt"
	"slices"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Volumes are some of a run's volumes.
type Volumes struct {
	Namespace string      `json:"namespace"`
	Volumes   []VolumeRef `json:"volumes"`
}

func (c *Client) checkedSurvey(ctx context.Context, in Volumes) (survey, error) {
	s, err := c.survey(ctx, in.Namespace, describe(in.Volumes, func(v VolumeRef) string { return v.ID }))
	if err != nil {
		return s, err
	}
	return s, s.guard(in.Volumes)
}

// awaitDetach waits for the claims to go, then for the stopped jobs' tasks to end, then for the plugin to list no attachment.
func (c *Client) awaitDetach(ctx context.Context, in Volumes) (task.None, error) {
	plugins := c.pluginWatch()
	return task.None{}, watch(ctx, func() (string, blocker, error) {
		s, err := c.checkedSurvey(ctx, in)
		if err == nil {
			err = plugins.check(ctx, s.claims())
		}
		if seen := s.held(); err != nil || seen != "" {
			return seen, s.changed, err
		}
		seen, err := c.unfinishedTask(ctx, in.Namespace, s)
		if err == nil && seen == "" {
			seen, err = c.attachment(ctx, in.Namespace, s)
		}
		return seen, nil, err
	})
}

// unfinishedTask finds a stopped job's allocation that has yet to claim a volume, or whose claim Nomad freed too early.
func (c *Client) unfinishedTask(ctx context.Context, namespace string, s survey) (string, error) {
	for _, j := range s.jobs {
		var groups []string
		for _, w := range j.wants {
			if slices.ContainsFunc(s.volumes, func(v *nomadapi.CSIVolume) bool { return w.owns(v.ID) }) {
				groups = append(groups, w.group)
			}
		}
		if !j.Stop || len(groups) == 0 {
			continue
		}
		allocs, err := c.jobAllocations(ctx, namespace, j.ID)
		if err != nil {
			return "", err
		}
		for _, a := range allocs {
			if slices.Contains(groups, a.TaskGroup) && !isFinal(a.ClientStatus) {
				return fmt.Sprintf("no claim is left, but allocation %.8s of job %s on %s is still %s", a.ID, j.ID, a.NodeName, a.ClientStatus), nil
			}
		}
	}
	return "", nil
}

// attachment finds a volume that its plugin still lists as attached.
func (c *Client) attachment(ctx context.Context, namespace string, s survey) (string, error) {
	for id, p := range s.plugins {
		if !abilitiesOf(p).SupportsListVolumesAttachedNodes {
			continue
		}
		listed, err := c.readListing(ctx, namespace, p)
		if err != nil {
			return "", err
		}
		for _, v := range s.volumes {
			if nodes := listed[v.ExternalID]; v.PluginID == id && len(nodes) > 0 {
				return fmt.Sprintf("no claim is left, but plugin %s still has %s attached to %s", id, v.ID, strings.Join(nodes, ", ")), nil
			}
		}
	}
	return "", nil
}

// checkUnclaimed returns the volumes that still exist.
func (c *Client) checkUnclaimed(ctx context.Context, in Volumes) ([]string, error) {
	s, err := c.checkedSurvey(ctx, in)
	if err != nil {
		return nil, err
	}
	if held := s.held(); held != "" {
		return nil, api.Errorf(api.VolumeInUse, "a new claim came after the wait: %s", held).WithHint("find out what started it, then run again")
	}
	return describe(s.volumes, func(v *nomadapi.CSIVolume) string { return v.ID }), nil
}
