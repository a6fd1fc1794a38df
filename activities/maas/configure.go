package maas

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// The activities that converge a machine on a layout.
var (
	// PlanLayout finds the hardware that a layout names, and the changes that it needs.
	PlanLayout = task.Read(Tasks, "MAASPlanLayout", "Compare the machine with the layout", (*Client).planLayout)
	// Apply makes part of a machine match a target. Given what was there before, it is its own undo.
	Apply = task.Change(Tasks, "MAASApplyLayout", "Put the earlier configuration back", (*Client).apply)
	// Survey reads a machine's hardware, and its configuration as a layout.
	Survey = task.Read(Tasks, "MAASSurveyMachine", "Read the hardware and its configuration", (*Client).survey)
	// CheckRecommission checks what a re-commission needs of the site.
	CheckRecommission = task.Read(Tasks, "MAASCheckRecommission", "Check the key, scripts and subnets", (*Client).checkRecommission)
)

// LayoutRequest is the input of PlanLayout.
type LayoutRequest struct {
	SystemID string `json:"system_id"`
	// Layout may be nil, to check Deploy alone.
	Layout *api.Layout `json:"layout,omitempty"`
	// ReportOnly wants the differences whatever the machine's status.
	ReportOnly bool `json:"report_only,omitempty"`
	// Deploy requires that the result can be deployed.
	Deploy bool `json:"deploy,omitempty"`
	// InMemory is true if that deployment needs no disk.
	InMemory bool `json:"in_memory,omitempty"`
	// AfterRelease is true if the run makes the machine Ready before it changes anything.
	AfterRelease bool `json:"after_release,omitempty"`
}

func (c *Client) planLayout(ctx context.Context, in LayoutRequest) (plan layout.Plan, err error) {
	m, err := c.mustRead(ctx, in.SystemID)
	if err != nil {
		return plan, err
	}
	found, site, err := c.readWithSite(ctx, m, in.Layout)
	if err != nil {
		return plan, err
	}
	if plan, err = layout.Resolve(in.Layout, found, site); api.IsType(err, api.NotFound) {
		// Only a VLAN without a subnet needs this list, which is long: commissioning adds a fabric for each stray NIC.
		err = lookup(ctx, c, at("fabrics"), func(fabrics []struct {
			VLANs []layout.VLAN `json:"vlans"`
		}) error {
			for _, fabric := range fabrics {
				site.VLANs = append(site.VLANs, fabric.VLANs...)
			}
			plan, err = layout.Resolve(in.Layout, found, site)
			return err
		})
	}
	if err == nil && in.Deploy {
		err = layout.CheckDeployable(plan.Whole, in.InMemory)
	}
	if err != nil || len(plan.Changes()) == 0 {
		return plan, err
	}
	for _, warning := range plan.Warnings {
		task.Warn(ctx, "%s", warning)
	}
	return plan, c.checkChangeable(ctx, in, m.Row, found)
}

func (c *Client) checkChangeable(ctx context.Context, in LayoutRequest, m Row, found layout.Config) error {
	if (m.Locked || m.Status != Ready) && !in.AfterRelease {
		if !in.ReportOnly {
			return errInUse(m, "its layout differs; see how with --dry-run")
		}
		task.Warn(ctx, "%s is %s, so these changes cannot be made until it is Ready", m.Hostname, m.state())
	}
	if !in.ReportOnly {
		if _, err := c.requireAdmin(ctx); err != nil {
			return err
		}
	}
	var held []api.IP
	for _, i := range found.Interfaces {
		for _, link := range i.Links {
			held = append(held, link.IP)
		}
	}
	return c.checkLinks(ctx, in.Layout, m.SystemID, held)
}

// eachLink visits the links of a layout that name a subnet, until one is wrong.
func eachLink(l *api.Layout, visit func(field string, link api.Link) error) (err error) {
	if l == nil {
		return nil
	}
	l.EachInterface(func(field string, settings api.InterfaceSettings) {
		for i, link := range settings.Links {
			if err == nil && link.Subnet != "" {
				err = visit(field+".links["+strconv.Itoa(i)+"]", link)
			}
		}
	})
	return err
}

// readSite returns the site's subnets, among them all that the layout names.
func (c *Client) readSite(ctx context.Context, l *api.Layout) (site layout.Site, err error) {
	err = lookup(ctx, c, at("subnets"), func(subnets []layout.Subnet) error {
		site.Subnets = subnets
		return cmp.Or(eachLink(l, func(field string, link api.Link) error {
			_, err := site.SubnetOf(field, link)
			return err
		}), site.CheckNamedLinks(l))
	})
	return site, err
}

func (c *Client) readWithSite(ctx context.Context, m machine, l *api.Layout) (layout.Config, layout.Site, error) {
	site, err := c.readSite(ctx, l)
	if err != nil {
		return layout.Config{}, site, err
	}
	found, err := c.readConfig(ctx, m, site)
	return found, site, err
}

// checkLinks checks a layout's subnets, and that its static addresses and bonds' MACs are free or held by the machine itself.
func (c *Client) checkLinks(ctx context.Context, l *api.Layout, systemID string, held []api.IP) error {
	if !l.HasNetwork() {
		return nil
	}
	site, err := c.readSite(ctx, l)
	if err != nil {
		return err
	}
	if err := c.requireFreeMACs(ctx, l.Bonds, systemID); err != nil {
		return err
	}
	return eachLink(l, func(field string, link api.Link) error {
		if link.IPAddress == "" || slices.Contains(held, link.IPAddress) {
			return nil
		}
		subnet, _ := site.SubnetOf(field, link)
		return c.requireFree(ctx, field, subnet, netip.MustParseAddr(string(link.IPAddress)), systemID)
	})
}

func (c *Client) requireFreeMACs(ctx context.Context, bonds []api.Bond, systemID string) error {
	for i, bond := range bonds {
		mac, notMAC := api.ParseMAC(bond.MACAddress)
		if notMAC != nil {
			continue
		}
		switch holder, err := c.findMachine(ctx, string(mac)); {
		case api.IsType(err, api.NotFound):
		case err != nil:
			return err
		case holder.SystemID != systemID:
			return api.Errorf(api.AddressTaken, "layout.bonds[%d].mac_address: %s is held by %s (%s)", i, mac, holder.Hostname, holder.SystemID).
				WithHint("choose another MAC, or name one of the bond's parents")
		}
	}
	return nil
}

func (c *Client) requireFree(ctx context.Context, field string, subnet layout.Subnet, ip netip.Addr, systemID string) error {
	type ipRange struct {
		Type  string     `json:"type"`
		Start netip.Addr `json:"start_ip"`
		End   netip.Addr `json:"end_ip"`
	}
	err := lookup(ctx, c, at("ipranges"), func(ranges []ipRange) error {
		for _, r := range ranges {
			if r.Type == "dynamic" && !ip.Less(r.Start) && !r.End.Less(ip) {
				return api.Errorf(api.AddressTaken, "%s: %s is in the dynamic range %s to %s", field, ip, r.Start, r.End).WithHint("choose an address outside it")
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	// An address that MAAS has only seen on the wire does not keep it from being assigned.
	const discovered = 6
	addresses, err := get[[]struct {
		IP   string `json:"ip"`
		Type int    `json:"alloc_type"`
		User string `json:"user"`
		Node Row    `json:"node_summary"`
	}](ctx, c, at("subnets", strconv.Itoa(subnet.ID)).do("ip_addresses"))
	for _, address := range addresses {
		if taken, _ := netip.ParseAddr(address.IP); taken != ip || address.Type == discovered || systemID != "" && address.Node.SystemID == systemID {
			continue
		}
		holder := address.Node.Hostname + " (" + address.Node.SystemID + ")"
		if address.Node.SystemID == "" {
			holder = strings.TrimSpace("a reservation " + address.User)
		}
		return api.Errorf(api.AddressTaken, "%s: %s is held by %s", field, ip, holder).WithHint("choose another address, or free that one")
	}
	return err
}

// Application is the input of Apply.
type Application struct {
	SystemID string        `json:"system_id"`
	Target   layout.Config `json:"target"`
}

// apply reads, makes the first change, and reads again, until there is none. A
// change that was already made, by a lost attempt or as a side effect of another, is simply no longer in the diff.
func (c *Client) apply(ctx context.Context, in Application) (task.None, error) {
	const repeats = 8
	sent := map[string]int{}
	for {
		m, err := c.mustRead(ctx, in.SystemID)
		if err != nil {
			return task.None{}, err
		}
		found, _, err := c.readWithSite(ctx, m, nil)
		if err != nil {
			return task.None{}, err
		}
		changes, err := layout.Diff(found, in.Target)
		if err != nil || len(changes) == 0 {
			return task.None{}, err
		}
		if m.Locked || m.Status != Ready {
			return task.None{}, errTaken(m.Row, "change its configuration")
		}
		next := changes[0]
		if sent[next.Line]++; sent[next.Line] > repeats {
			return task.None{}, api.Errorf(api.RequestRejected, "MAAS accepts the change %q to %s, but does not keep it", next.Line, m.Hostname)
		}
		if err := c.change(ctx, in.SystemID, next); err != nil {
			return task.None{}, err
		}
	}
}

func (c *Client) change(ctx context.Context, systemID string, change layout.Change) error {
	r := at("machines", systemID)
	if len(change.Path) > 0 {
		r = at(append([]string{"nodes", systemID}, change.Path...)...)
	}
	if r.op = change.Op; change.Params != nil {
		r.params = change.Params
	}
	_, err := c.send(ctx, change.Method, r)
	if _, rejected := answered(err, http.StatusBadRequest); rejected && change.Otherwise != nil {
		r.params = change.Otherwise
		_, err = c.send(ctx, change.Method, r)
	}
	_, notFound := answered(err, http.StatusNotFound)
	_, conflict := answered(err, http.StatusConflict)
	switch {
	case notFound && !isGone(err):
		return api.Errorf(api.AddressTaken, "something took %s during the run", change.Params.Get("ip_address")).WithHint("choose another address, or free that one")
	case (notFound || conflict) && task.IsFinal(err):
		// The machine has changed since it was read, and the next read says how.
		return task.Again(err)
	case task.IsFinal(err):
		return api.Errorf(api.AsError(err).Type, "%q failed: %v", change.Line, err)
	default:
		return err
	}
}

// Surveyed is the result of Survey.
type Surveyed struct {
	Row      Row            `json:"row"`
	Hardware []api.Hardware `json:"hardware,omitempty"`
	// Layout is nil for a machine that has no configuration.
	Layout *api.Layout `json:"layout,omitempty"`
	// Notes say what Layout cannot hold.
	Notes []string `json:"notes,omitempty"`
	// BMC is as in api.Target.
	BMC string `json:"bmc,omitempty"`
}

func (c *Client) survey(ctx context.Context, systemID string) (Surveyed, error) {
	m, err := c.mustRead(ctx, systemID)
	if err != nil {
		return Surveyed{}, err
	}
	bmc, err := c.digestBMC(ctx, m.Row)
	if err != nil {
		return Surveyed{}, err
	}
	found, _, err := c.readWithSite(ctx, m, nil)
	surveyed := Surveyed{Row: m.Row, BMC: bmc, Hardware: found.Inventory()}
	if !found.IsBlank() {
		surveyed.Layout, surveyed.Notes = layout.Export(found)
	}
	return surveyed, err
}

// Export returns a machine's configuration as the input of ConfigureMachine, and notes on what that cannot hold.
func (c *Client) Export(ctx context.Context, name string) (api.ConfigureInput, []string, error) {
	m, err := c.findMachine(ctx, name)
	if err != nil {
		return api.ConfigureInput{}, nil, err
	}
	found, _, err := c.readWithSite(ctx, m, nil)
	exported, notes := layout.Export(found)
	return api.ConfigureInput{Machine: m.Hostname, Layout: exported}, notes, err
}

// Recommission is the input of CheckRecommission.
type Recommission struct {
	SystemID string            `json:"system_id"`
	Options  api.Commissioning `json:"options,omitzero"`
	Layout   *api.Layout       `json:"layout,omitempty"`
}

func (c *Client) checkRecommission(ctx context.Context, in Recommission) (task.None, error) {
	if _, err := c.requireAdmin(ctx); err != nil {
		return task.None{}, err
	}
	if err := c.requireScripts(ctx, in.Options); err != nil {
		return task.None{}, err
	}
	switch m, err := c.mustRead(ctx, in.SystemID); {
	case err != nil:
		return task.None{}, err
	case m.mayHoldSystem():
		return task.None{}, errInUse(m.Row, "may hold an installed system, whose configuration commissioning would wipe")
	}
	return task.None{}, c.checkLinks(ctx, in.Layout, in.SystemID, nil)
}
