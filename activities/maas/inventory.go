package maas

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-dev/slipway/activities/maas/layout"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
)

// Record is a machine as an inventory shows it. It holds no secret.
type Record struct {
	Row
	Marks      identity.Marks
	PowerState string
	Hardware   Hardware
	// BMC is what its power settings switch. Only RecordsWithBMCs fills it in.
	BMC api.PowerTarget
}

// Hardware is what the last commissioning found.
type Hardware struct {
	Vendor       string `json:"vendor,omitempty"`
	Product      string `json:"product,omitempty"`
	UUID         string `json:"uuid,omitempty"`
	Architecture string `json:"architecture,omitempty"`
	CPUs         int    `json:"cpus"`
	MemoryMiB    int    `json:"memory_mib"`
	Disks        []Disk `json:"disks"`
	NICs         []NIC  `json:"nics"`
}

// Disk is a physical disk.
type Disk struct {
	Name   string `json:"name"`
	Model  string `json:"model,omitempty"`
	Serial string `json:"serial,omitempty"`
	Bytes  int64  `json:"bytes"`
}

// NIC is an interface of any kind.
type NIC struct {
	Name      string      `json:"name"`
	Kind      layout.Kind `json:"kind"`
	MAC       string      `json:"mac,omitempty"`
	Addresses []string    `json:"addresses,omitempty"`
}

// MayHoldSystem reports whether an installed system may be on the machine, or on its way there.
func (r Record) MayHoldSystem() bool { return r.mayHoldSystem() }

// wireRecord is the part of MAAS's account of a machine that a Record is made of.
type wireRecord struct {
	Row
	UUID       string `json:"hardware_uuid"`
	PowerState string `json:"power_state"`
	CPUs       int    `json:"cpu_count"`
	Memory     int    `json:"memory"`
	Info       struct {
		Serials
		Vendor  string `json:"system_vendor"`
		Product string `json:"system_product"`
	} `json:"hardware_info"`
	Interfaces []struct {
		Name  string      `json:"name"`
		Type  layout.Kind `json:"type"`
		MAC   string      `json:"mac_address"`
		Links []struct {
			IP string `json:"ip_address"`
		} `json:"links"`
	} `json:"interface_set"`
	Devices []struct {
		Type   string    `json:"type"`
		Name   string    `json:"name"`
		Model  string    `json:"model"`
		Serial string    `json:"serial"`
		Size   byteCount `json:"size"`
	} `json:"blockdevice_set"`
}

func (w wireRecord) record() Record {
	r := Record{
		Row: w.Row, PowerState: w.PowerState, Marks: identity.Marks{Name: w.Hostname, UUID: w.UUID, Addresses: w.Addresses},
		Hardware: Hardware{
			Vendor: w.Info.Vendor, Product: w.Info.Product, UUID: w.UUID, Architecture: w.Architecture, CPUs: w.CPUs, MemoryMiB: w.Memory,
			Disks: []Disk{}, NICs: []NIC{},
		},
	}
	r.Serials = w.Info.Serials
	for _, i := range w.Interfaces {
		nic := NIC{Name: i.Name, Kind: i.Type, MAC: i.MAC}
		for _, link := range i.Links {
			if link.IP != "" {
				nic.Addresses = append(nic.Addresses, link.IP)
			}
		}
		r.Hardware.NICs = append(r.Hardware.NICs, nic)
		if i.MAC != "" && !slices.Contains(r.Marks.MACs, i.MAC) {
			r.Marks.MACs = append(r.Marks.MACs, i.MAC)
		}
	}
	for _, d := range w.Devices {
		if d.Type == "physical" {
			r.Hardware.Disks = append(r.Hardware.Disks, Disk{Name: d.Name, Model: d.Model, Serial: d.Serial, Bytes: int64(d.Size)})
		}
	}
	return r
}

// Records returns every machine, by hostname.
func (c *Client) Records(ctx context.Context) ([]Record, error) {
	records, _, err := c.records(ctx)
	return records, err
}

// RecordsWithBMCs is Records with each machine's BMC. If only the power drivers cannot be had, it returns the records beside the error.
func (c *Client) RecordsWithBMCs(ctx context.Context) ([]Record, error) {
	records, power, err := c.records(ctx)
	for i, r := range records {
		if r.PowerType == "" {
			continue
		}
		driver, err := c.describePower(ctx, r.PowerType)
		if api.IsType(err, api.InvalidInput) {
			continue // nothing is switched by a driver that the site no longer has
		} else if err != nil {
			return records, err
		}
		records[i].BMC = driver.target(power[r.SystemID])
	}
	return records, err
}

// records reads the site in pages, since one list of it all outlasts a request. The power parameters are MAAS's only cheap list of IDs.
func (c *Client) records(ctx context.Context) ([]Record, map[string]powerValues, error) {
	// MAAS hides other people's machines from a user who is no administrator.
	if _, err := c.requireAdmin(ctx); err != nil {
		return nil, nil, err
	}
	power, err := get[map[string]powerValues](ctx, c, at("machines").do("power_parameters"))
	if err != nil {
		return nil, nil, err
	}
	ids := slices.Collect(slices.Chunk(slices.Sorted(maps.Keys(power)), batchMachines))
	pages := make([][]Record, len(ids))
	group, paging := errgroup.WithContext(ctx)
	group.SetLimit(batchLists)
	for i := range ids {
		group.Go(func() (err error) {
			pages[i], err = c.recordsOf(paging, ids[i]...)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	records := slices.Concat(pages...)
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Hostname, b.Hostname) })
	return records, power, nil
}

// recordsOf takes one page of IDs. It decodes in one pass: encoding/json makes two, which is most of a listing's work.
func (c *Client) recordsOf(ctx context.Context, systemIDs ...string) ([]Record, error) {
	body, err := c.send(ctx, http.MethodGet, at("machines").with("id", systemIDs...))
	if err != nil {
		return nil, err
	}
	var listed []wireRecord
	if err := json.Unmarshal(body, &listed, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, task.Again(fmt.Errorf("the list of machines from %s is not MAAS's JSON: %w", c.url, err))
	}
	records := make([]Record, len(listed))
	for i, w := range listed {
		records[i] = w.record()
	}
	return records, nil
}

// RecordsNamed returns the machine with a hostname, system ID or MAC. If there is none, the error is NotFound.
func (c *Client) RecordsNamed(ctx context.Context, name string) ([]Record, error) {
	m, err := c.findMachine(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.recordsOf(ctx, m.SystemID)
}

// RecordsWithSerial returns the machines whose chassis or disk has a serial. MAAS has no filter for that, so it reads them all.
func (c *Client) RecordsWithSerial(ctx context.Context, serial string) ([]Record, error) {
	same := func(known string) bool { return known != "" && strings.EqualFold(strings.TrimSpace(known), serial) }
	records, err := c.Records(ctx)
	return slices.DeleteFunc(records, func(r Record) bool {
		return !slices.ContainsFunc(r.Serials.Known(), same) && !slices.ContainsFunc(r.Hardware.Disks, func(d Disk) bool { return same(d.Serial) })
	}), err
}
