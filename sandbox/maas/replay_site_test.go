package maas

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// newReplay builds the site on which the recordings were made.
func newReplay(t *testing.T) *replay {
	servers := rack.New(0)
	for range 65 {
		servers.Add(func(s *rack.Server) {
			s.UUID = "0abcdef0-0000-0000-0000-" + s.UUID[24:]
			s.NICs[1].DHCP = s.Index != 11
			s.Disks[0].Model, s.Disks[0].Size = "ACME SSD", 64023257088
			s.Disks[1].Model, s.Disks[1].Size = "ACME HDD", 128035676160
		})
	}
	r := &replay{Server: New(Options{Rack: servers, Phase: 24 * time.Hour}), t: t, ids: map[ref]string{}, systemIDs: map[string]string{"rack01": "kqccf4"}}
	t.Cleanup(r.Close)
	r.who = r.admin
	r.subnets[0].gateway, r.subnets[1].gateway = netip.MustParseAddr("198.19.0.254"), netip.Addr{}
	r.images = where(r.images, func(i *image) bool { return strings.HasPrefix(i.kernel, "ga-") })
	r.SeedImage("talos", "ubuntu/noble")
	r.seedName(zones, "rack2")
	r.SeedPool("gpu")
	r.SeedDomain("lab.example")
	r.seedNode(controllerNode, "rack01", "52:54:00:ff:00:01", []string{"198.19.0.1"})
	r.tags = []string{"virtual", "compute"}
	return r
}

// prepare enrolls the machines that a recording finds there, as it first shows them.
func (r *replay) prepare(exchanges []exchange) {
	if len(r.scriptsFor(CommissioningScript, []string{"fw-comm"})) == 0 && strings.Contains(fmt.Sprint(exchanges), "fw-") {
		uploadScripts(r)
	}
	var created []string
	for _, e := range exchanges {
		if e.Method == http.MethodPost {
			created = append(created, e.Form.Get("hostname"))
		}
		for _, m := range nodesIn(e.Body) {
			name, id := at[string](m, "hostname"), at[string](m, "system_id")
			if _, known := r.Machine(id); known || r.systemIDs[name] != "" {
				continue
			}
			r.systemIDs[name] = id
			if number, ok := strings.CutPrefix(name, "node"); ok && !slices.Contains(created, name) && !r.isNamed(id, name) {
				index, err := strconv.Atoi(number)
				require.NoError(r.t, err)
				r.enroll(index, m)
			}
		}
	}
}

// isNamed is true if the recording has shown the row under another name.
func (r *replay) isNamed(id, except string) bool {
	for name, other := range r.systemIDs {
		if other == id && name != except {
			return true
		}
	}
	return false
}

func (r *replay) enroll(index int, m value) {
	name := at[string](m, "hostname")
	f := powerForm(ipmi, PowerParameters(r.rack.Server(index).BMC))
	f["hostname"], f["zone"] = []string{name}, []string{at[string](m, "zone", "name")}
	f["pool"] = []string{at[string](m, "pool", "name")}
	r.rack.Update(index, func(s *rack.Server) { s.FirmwareVersion = at[string](m, "hardware_info", "mainboard_firmware_version") })
	f["architecture"], f["mac_addresses"] = []string{amd64}, []string{rack.MAC(index, 0)}
	if at[float64](m, "current_testing_result_id") == 0 {
		f["testing_scripts"] = []string{"none"}
	}
	r.call(http.MethodPost, "machines/", url.Values(f).Encode())
	r.call(http.MethodPut, "machines/"+r.systemIDs[name]+"/", "description=")
	r.call(http.MethodGet, "machines/"+r.systemIDs[name]+"/?op=query_power_state", "")
	if len(at[[]value](m, "volume_groups")) > 0 {
		r.do(name, "set_storage_layout storage_layout=lvm")
		data := "nodes/" + r.systemIDs[name] + "/blockdevices/sdb/?op="
		r.call(http.MethodPost, data+"format", "fstype=xfs")
		r.call(http.MethodPost, data+"mount", "mount_point=/data")
		r.call(http.MethodPost, strings.Replace(data, "sdb", "vgroot-lvroot", 1)+"mount", "mount_point=/")
	}
	for _, tag := range at[[]value](m, "tag_names") {
		r.tags = withTag(r.tags, at[string](tag), true)
		r.call(http.MethodPost, "tags/"+at[string](tag)+"/?op=update_nodes", "add="+r.systemIDs[name])
	}
}

// call makes a request that must succeed, and lets the machines finish.
func (r *replay) call(method, path, query string) {
	f, err := url.ParseQuery(query)
	require.NoError(r.t, err)
	got := r.send(method, apiRoot+path, f)
	require.Equal(r.t, http.StatusOK, got.Status, "%s %s: %v", method, path, got.Body)
	r.settle()
}

// do runs actions on a machine, each written as "OP" or "OP QUERY".
func (r *replay) do(name string, actions ...string) {
	for _, action := range actions {
		op, query, _ := strings.Cut(action, " ")
		r.call(http.MethodPost, "machines/"+r.systemIDs[name]+"/?op="+op, query)
	}
}
