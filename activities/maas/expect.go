package maas

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// FindExpected is FindMachine for a machine of which more is known. It refuses one that differs.
var FindExpected = task.Read(Tasks, "MAASFindExpectedMachine", "Find the machine, and check that it is the one", (*Client).findExpected)

// Expectation is the input of FindExpected.
type Expectation struct {
	Name     string       `json:"name"`
	Expected api.Expected `json:"expected"`
}

// Serials are what the firmware calls a machine. A blade's two differ.
type Serials struct {
	System  string `json:"system_serial,omitempty"`
	Chassis string `json:"chassis_serial,omitempty"`
}

// Known leaves out what MAAS shows where it has none.
func (s Serials) Known() []string {
	return slices.Compact(slices.DeleteFunc([]string{s.System, s.Chassis}, func(serial string) bool { return serial == "" || serial == "Unknown" }))
}

// Serial is empty until a commissioning has found one.
func (r Row) Serial() string { return cmp.Or(r.Serials.Known()...) }

// HasOtherSerial reports whether MAAS knows the machine by serials, none of which is this one.
func (r Row) HasOtherSerial(serial string) bool {
	same := func(known string) bool { return strings.EqualFold(strings.TrimSpace(known), strings.TrimSpace(serial)) }
	return serial != "" && r.Serial() != "" && !slices.ContainsFunc(r.Serials.Known(), same)
}

// Target is the machine as an approval binds it.
func (r Row) Target() api.Target {
	return api.Target{SystemID: r.SystemID, Hostname: r.Hostname, Serial: r.Serial(), Status: r.StatusName, Deployment: r.Installation}
}

func (c *Client) findExpected(ctx context.Context, in Expectation) (Row, error) {
	m, err := c.findMachine(ctx, in.Name)
	if api.IsType(err, api.NotFound) {
		return Row{}, cmp.Or(c.requireNoOtherName(ctx, in), err)
	}
	if err != nil {
		return Row{}, err
	}
	if found := m.disagreements(in.Expected); len(found) > 0 {
		return Row{}, api.Errorf(api.IdentityMismatch, "%s is %s, but %s", in.Name, m.Label(), strings.Join(found, ", and ")).
			WithHint("these name different machines; correct the row, or pass --ignore-column for a column that means something else")
	}
	if in.Expected.Serial != "" && m.Serial() == "" {
		task.Warn(ctx, "MAAS knows no serial of %s to compare with %s", m.Hostname, in.Expected.Serial)
	}
	return m.Row, nil
}

// requireNoOtherName keeps a machine that was renamed from passing for one that is gone. MAAS cannot be asked for a serial.
func (c *Client) requireNoOtherName(ctx context.Context, in Expectation) error {
	for _, mark := range []struct{ what, filter, value string }{
		{"system ID", "id", strings.ToLower(in.Expected.SystemID)}, {"MAC", "mac_address", string(in.Expected.MAC)},
	} {
		if mark.value == "" {
			continue
		}
		m, err := c.machineBy(ctx, mark.filter, mark.value)
		if err != nil {
			return err
		}
		if m != nil {
			return api.Errorf(api.IdentityMismatch, "MAAS has no machine %s, but %s has its %s %s", in.Name, m.Label(), mark.what, mark.value).
				WithHint("if that is the machine, call it %s; if not, correct the %s", m.Hostname, mark.what)
		}
	}
	return nil
}

func (m machine) disagreements(want api.Expected) (found []string) {
	if short, _, _ := strings.Cut(want.Hostname, "."); short != "" && !strings.EqualFold(short, m.Hostname) {
		found = append(found, "its hostname is not "+want.Hostname)
	}
	if want.SystemID != "" && !strings.EqualFold(want.SystemID, m.SystemID) {
		found = append(found, "its system ID is not "+want.SystemID)
	}
	if m.HasOtherSerial(want.Serial) {
		found = append(found, fmt.Sprintf("its serial is %s, not %s", m.Serial(), want.Serial))
	}
	hasMAC := slices.ContainsFunc(m.Interfaces, func(nic wireInterface) bool { return strings.EqualFold(nic.MAC, string(want.MAC)) })
	if want.MAC != "" && !hasMAC {
		found = append(found, "it has no MAC "+string(want.MAC))
	}
	return found
}
