package maas

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

var (
	// These invent hardware, or replay the last hardware report with its deletions.
	forbiddenOps = []string{"create_physical", "restore_networking_configuration", "restore_default_configuration"}
	// MAAS matches hardware by these at the next commissioning.
	identityFields = []string{"mac_address", "serial", "model", "id_path", "size"}
)

// guard stops every call that would destroy or falsify the record of a
// physical NIC or disk. MAAS itself carries them out without a word, and only
// a re-commission brings the record back.
func (c *Client) guard(ctx context.Context, r request) error {
	if r.method == http.MethodGet {
		return nil
	}
	hardware := len(r.path) > 2 && r.path[0] == "nodes" && (r.path[2] == "interfaces" || r.path[2] == "blockdevices")
	// An action can also be named in the form, or at the end of the path.
	forbidden := slices.Contains(forbiddenOps, r.op) || r.params.Has("op") || strings.HasPrefix(r.path[len(r.path)-1], "op-") && r.path[0] != "tags"
	switch {
	case !hardware:
	case len(r.path) == 3:
		forbidden = forbidden || r.op == ""
	case len(r.path) == 4 && r.method == http.MethodPut:
		forbidden = forbidden || slices.ContainsFunc(identityFields, r.params.Has)
	case len(r.path) == 4 && r.method == http.MethodDelete:
		// Physical and logical devices share a URL, so MAAS is asked, not the caller.
		device, err := get[struct {
			Type string `json:"type"`
		}](ctx, c, at(r.path...))
		if err != nil {
			return err
		}
		forbidden = forbidden || !slices.Contains([]string{"bond", "bridge", "vlan", "virtual"}, device.Type)
	}
	if forbidden {
		return api.Errorf(api.Internal, "slipway will not send %s: it would damage the record of physical hardware", r)
	}
	return nil
}
