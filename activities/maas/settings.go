package maas

import (
	"cmp"
	"context"
	"fmt"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that change a machine's name and place.
var (
	// ChangeSettings makes the changes in one request. It refuses a setting that someone else has changed since the plan.
	ChangeSettings = task.Change(Tasks, "MAASChangeSettings", "Change the machine's settings", (*Client).changeSettings)
	// RevertSettings takes back those of the changes that still stand.
	RevertSettings = task.Change(Tasks, "MAASRevertSettings", "Put the earlier settings back", (*Client).revertSettings)
)

// Wanted are the plain fields of a machine. One that is empty is left as it is.
type Wanted struct {
	Hostname, Domain, Zone, Pool, MinKernel string
}

// SettingChange is one line of a diff. Field is MAAS's name for the setting.
type SettingChange struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

func (c SettingChange) String() string {
	return fmt.Sprintf("~ %s: %s -> %s", c.Field, cmp.Or(c.From, "(none)"), cmp.Or(c.To, "(none)"))
}

// SettingChanges is the input of ChangeSettings and RevertSettings.
type SettingChanges struct {
	SystemID string          `json:"system_id"`
	Changes  []SettingChange `json:"changes"`
}

// Diff lists the settings that the row does not have yet.
func (r Row) Diff(wanted Wanted) (changes []SettingChange) {
	for _, c := range []SettingChange{
		{Field: "hostname", To: wanted.Hostname}, {Field: "domain", To: wanted.Domain},
		{Field: "zone", To: wanted.Zone}, {Field: "pool", To: wanted.Pool}, {Field: "min_hwe_kernel", To: wanted.MinKernel},
	} {
		c.From = r.setting(c.Field)
		if c.To != "" && c.To != c.From {
			changes = append(changes, c)
		}
	}
	return changes
}

func (r Row) setting(field string) string {
	return map[string]string{
		"hostname": r.Hostname, "domain": r.Domain.Name, "zone": r.Zone.Name, "pool": r.Pool.Name, "min_hwe_kernel": r.MinKernel,
	}[field]
}

func (c *Client) changeSettings(ctx context.Context, in SettingChanges) (Row, error) {
	m, err := c.mustRead(ctx, in.SystemID)
	if err != nil {
		return Row{}, err
	}
	var due []SettingChange
	for _, change := range in.Changes {
		switch now := m.setting(change.Field); now {
		case change.To:
		case change.From:
			due = append(due, change)
		default:
			return m.Row, api.Errorf(api.ChangedMeanwhile, "someone has changed the %s of %s to %s during the run", change.Field, m.Label(), now).
				WithHint("find out why; if yours is still right, run this again")
		}
	}
	return c.putSettings(ctx, m.Row, due)
}

func (c *Client) revertSettings(ctx context.Context, in SettingChanges) (Row, error) {
	m, err := c.read(ctx, in.SystemID)
	if m == nil {
		return Row{}, err
	}
	var due []SettingChange
	for _, change := range in.Changes {
		if m.setting(change.Field) == change.To {
			due = append(due, SettingChange{Field: change.Field, From: change.To, To: change.From})
		}
	}
	return c.putSettings(ctx, m.Row, due)
}

// putSettings reads the result back, since MAAS drops some values without a word.
func (c *Client) putSettings(ctx context.Context, m Row, changes []SettingChange) (Row, error) {
	if len(changes) == 0 {
		return m, nil
	}
	if m.Locked {
		return m, errTaken(m, "change its settings")
	}
	update := at("machines", m.SystemID)
	for _, change := range changes {
		update = update.with(change.Field, change.To)
	}
	row, err := put[Row](ctx, c, update)
	if err != nil {
		return m, c.explainConflict(ctx, err, update.params.Get("hostname"))
	}
	for _, change := range changes {
		if now := row.setting(change.Field); now != change.To {
			return row, api.Errorf(api.RequestRejected, "MAAS has stored %q as the %s of %s, not %q", now, change.Field, row.Label(), change.To)
		}
	}
	return row, nil
}
