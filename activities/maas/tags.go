package maas

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that tag a machine.
var (
	// Tag adds tags to a machine, and creates those that MAAS lacks.
	Tag = task.Change(Tasks, "MAASTagMachine", "Tag the machine", (*Client).tag)
	// Untag takes tags off a machine. The tags themselves stay, since another machine may have them by now.
	Untag = task.Change(Tasks, "MAASUntagMachine", "Take the tags off", (*Client).untag)
)

// Tagging is the input of Tag and Untag.
type Tagging struct {
	SystemID string   `json:"system_id"`
	Tags     []string `json:"tags"`
}

// requireManualTags refuses a tag that MAAS assigns by itself.
func (c *Client) requireManualTags(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	type tag struct {
		Name       string `json:"name"`
		Definition string `json:"definition"`
	}
	return lookup(ctx, c, at("tags"), func(tags []tag) error {
		for _, t := range tags {
			if t.Definition != "" && slices.Contains(names, t.Name) {
				return api.Errorf(api.RequestRejected, "tag %s has a definition, so only MAAS assigns it", t.Name).WithHint("leave that tag out")
			}
		}
		return nil
	})
}

// requireSpelling refuses to remove a tag that the site lacks while the machine has it in another case, which MAAS tells apart.
func (c *Client) requireSpelling(ctx context.Context, m Row, in api.UpdateInput) error {
	for _, name := range in.RemoveTags {
		meant := slices.IndexFunc(m.Tags, func(tag string) bool {
			return strings.EqualFold(tag, name) && !slices.Contains(in.Tags, tag) && !slices.Contains(in.RemoveTags, tag)
		})
		if meant < 0 {
			continue
		}
		if err := lookup(ctx, c, at("tags"), func(tags []named) error {
			if slices.ContainsFunc(tags, func(tag named) bool { return tag.Name == name }) {
				return nil
			}
			return api.Errorf(api.NotFound, "remove_tags: MAAS has no tag %s, but %s has %s", name, m.Hostname, m.Tags[meant]).WithHint("spell it as MAAS does")
		}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) tag(ctx context.Context, in Tagging) (task.None, error) {
	for _, name := range in.Tags {
		add := at("tags", name).do("update_nodes").with("add", in.SystemID)
		_, err := c.send(ctx, http.MethodPost, add)
		if isGone(err) {
			_, err = c.send(ctx, http.MethodPost, at("tags").with("name", name))
			if _, raced := answered(err, http.StatusBadRequest); err == nil || raced {
				_, err = c.send(ctx, http.MethodPost, add)
			}
		}
		if err != nil {
			return task.None{}, err
		}
	}
	return task.None{}, nil
}

func (c *Client) untag(ctx context.Context, in Tagging) (task.None, error) {
	for _, name := range in.Tags {
		if _, err := c.send(ctx, http.MethodPost, at("tags", name).do("update_nodes").with("remove", in.SystemID)); err != nil && !isGone(err) {
			return task.None{}, err
		}
	}
	m, err := c.read(ctx, in.SystemID)
	if m != nil && slices.ContainsFunc(in.Tags, func(tag string) bool { return slices.Contains(m.Tags, tag) }) {
		return task.None{}, task.Again(api.Errorf(api.RequestRejected, "%s still has a tag that was taken off it", m.Hostname))
	}
	return task.None{}, err
}
