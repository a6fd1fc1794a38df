package view

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/rows"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/worker/inventory"
)

// Unreachable writes why each system could not be asked.
func (p *Printer) Unreachable(systems []inventory.Unreachable) {
	for _, u := range systems {
		p.Warning(u.Name() + " could not be asked: " + u.Error.Message)
	}
}

// placeOf is a node's system, and its connection unless that is the default.
func placeOf(n inventory.Node) string {
	if n.Connection == api.DefaultConnection {
		return n.System
	}
	return n.System + "@" + n.Connection
}

// nodesOf names a node only where its name is not the machine's.
func nodesOf(m inventory.Machine) string {
	var nodes []string
	for _, n := range m.Nodes {
		said := placeOf(n)
		if n.Name != m.Hostname {
			said += " " + n.Name
		}
		if said += " " + string(n.State); n.Match != inventory.Proven {
			said += " (" + string(n.Match) + ")"
		}
		nodes = append(nodes, said)
	}
	return strings.Join(nodes, ", ")
}

// Inventory writes a listing.
func (p *Printer) Inventory(l inventory.Listing) {
	table := [][]string{{"HOSTNAME", "STATUS", "NODES", "MAAS", "POWER", "SYSTEM ID", "ZONE", "POOL", "TAGS"}}
	for _, m := range l.Machines {
		table = append(table, []string{m.Hostname, m.Status, nodesOf(m), m.Connection, m.PowerState, m.SystemID, m.Zone, m.Pool, strings.Join(m.Tags, ",")})
	}
	if !slices.ContainsFunc(l.Machines, func(m inventory.Machine) bool { return m.Connection != api.DefaultConnection }) {
		for i := range table {
			table[i] = slices.Delete(table[i], 3, 4)
		}
	}
	gap := ""
	if len(l.Machines) > 0 {
		p.fitted(table, 3)
		gap = "\n"
	}
	for _, part := range []struct {
		title string
		nodes []inventory.Node
	}{{"Nodes that match no machine:", l.Unmatched}, {"Nodes whose machine is not known:", l.Unchecked}} {
		if len(part.nodes) == 0 {
			continue
		}
		p.write(gap)
		p.Heading("%s", part.title)
		table := [][]string{{"NODE", "SYSTEM", "STATE", "ID"}}
		for _, n := range part.nodes {
			table = append(table, []string{n.Name, placeOf(n), string(n.State), n.ID})
		}
		p.fitted(table, 3)
		gap = "\n"
	}
	if gap == "" && len(l.Unreachable) == 0 {
		p.Note("Nothing matches.")
	}
}

// WriteInventory writes machines as a list that a fleet takes.
func WriteInventory(w io.Writer, machines []inventory.Machine) error {
	table := [][]string{{"hostname", "system_id", "serial", "status", "power_state", "os", "zone", "pool", "domain", "tags", "addresses", "nodes", "maas", rows.AsListed}}
	for _, m := range machines {
		listed := rows.Listed{Serial: m.Serial, Zone: m.Zone, Pool: m.Pool, Domain: m.Domain, Tags: strings.Join(m.Tags, ",")}
		table = append(table, []string{
			m.Hostname, m.SystemID, m.Serial, m.Status, m.PowerState, m.OS, m.Zone, m.Pool, m.Domain, listed.Tags,
			strings.Join(m.Addresses, " "), nodesOf(m), m.Connection, listed.String(),
		})
	}
	return writeInert(w, table)
}

func writeInert(w io.Writer, table [][]string) error {
	for _, row := range table {
		for i := range row {
			row[i] = inertCell(row[i])
		}
	}
	return csv.NewWriter(w).WriteAll(table)
}

// Detail writes all that is known of a machine.
func (p *Printer) Detail(d *inventory.Detail) {
	var nodes, nics, disks, runs [][]string
	if h := d.Hardware; h == nil {
		p.Heading("%s, whose machine is not known", d.Nodes[0].Name)
	} else {
		p.Heading("%s (%s): %s, power %s", d.Hostname, d.SystemID, d.Status, d.PowerState)
		p.section("", slices.DeleteFunc([][]string{
			{"connection", d.Connection}, {"zone", d.Zone}, {"pool", d.Pool}, {"domain", d.Domain}, {"tags", strings.Join(d.Tags, ", ")}, {"system", d.OS},
			{"model", strings.TrimSpace(h.Vendor + " " + h.Product)}, {"serial", d.Serial}, {"UUID", h.UUID},
			{"hardware", fmt.Sprintf("%s, %s, %d MiB", h.Architecture, text.Count(h.CPUs, "CPU"), h.MemoryMiB)},
		}, func(row []string) bool { return row[1] == "" }))
		for _, nic := range h.NICs {
			nics = append(nics, []string{nic.Name, nic.MAC, strings.Join(nic.Addresses, " ")})
		}
		for _, disk := range h.Disks {
			disks = append(disks, []string{disk.Name, fmt.Sprintf("%.0f GB", float64(disk.Bytes)/1e9), disk.Serial, disk.Model})
		}
	}
	for _, n := range d.Nodes {
		match := ""
		if n.Match != "" {
			match = string(n.Match) + ": " + n.Evidence
		}
		nodes = append(nodes, []string{n.Name, strings.TrimSpace(placeOf(n) + " " + n.Cluster), string(n.State), match})
	}
	for _, run := range d.Runs {
		state := "terminated"
		if run.Open {
			state = "open"
		}
		runs = append(runs, []string{run.ID, cmp.Or(string(run.Outcome), state), run.Started.Local().Format(time.DateTime), run.StartedBy})
	}
	p.section("Interfaces", nics)
	p.section("Disks", disks)
	p.section("Nodes", nodes)
	p.section("Workloads", placedRows(d.Workloads))
	p.section("Volumes", placedRows(d.Volumes))
	p.section("Runs", runs)
}

func placedRows(placed []inventory.Placed) (table [][]string) {
	for _, item := range placed {
		table = append(table, []string{item.Name, item.System})
	}
	return table
}

// section writes indented rows under a title, or nothing if there are none.
func (p *Printer) section(title string, table [][]string) {
	if len(table) > 0 && title != "" {
		p.Heading("%s:", title)
	}
	for _, line := range align(table) {
		p.Note("  %s", line)
	}
}
