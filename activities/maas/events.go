package maas

import (
	"context"
	"regexp"
	"slices"
)

type event struct {
	ID          int    `json:"id"`
	Level       string `json:"level"`
	Type        string `json:"type"`
	Description string `json:"description"`
}

// events includes status changes, which MAAS logs at its lowest level.
func (c *Client) events(ctx context.Context, query request) ([]event, error) {
	log, err := get[struct {
		Events []event `json:"events"`
	}](ctx, c, query.do("query").with("level", "DEBUG"))
	return log.Events, err
}

// operationBegins matches the status changes with which a request begins. Tests also follow a commissioning unasked.
var operationBegins = regexp.MustCompile(`to '(Commissioning|Deploying|Disk erasing|Releasing)'$|^From '(Ready|Failed testing|Deployed|Broken)' to 'Testing'$`)

// lastOperation returns the events since a machine was last told to do something, newest first.
func (c *Client) lastOperation(ctx context.Context, systemID string) ([]event, error) {
	events, err := c.events(ctx, at("events").with("id", systemID).with("limit", "1000"))
	if i := slices.IndexFunc(events, func(e event) bool { return operationBegins.MatchString(e.Description) }); i >= 0 {
		events = events[:i]
	}
	return events, err
}

// booted reports whether a machine has come to MAAS over the network in its last operation.
func (c *Client) booted(ctx context.Context, systemID string) (bool, error) {
	events, err := c.lastOperation(ctx, systemID)
	return slices.ContainsFunc(events, func(e event) bool {
		return slices.Contains([]string{"Performing PXE boot", "Gathering information", "Script"}, e.Type)
	}), err
}

// neverBooted is false where MAAS cannot be asked.
func (c *Client) neverBooted(ctx context.Context, m machine) bool {
	booted, err := c.booted(ctx, m.SystemID)
	return err == nil && !booted
}
