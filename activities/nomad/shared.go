package nomad

import (
	"context"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Nomad lets one piece of storage be registered under several IDs, each with
// claims of its own. Deleting any of them destroys the data of all.

// checkUnshared fails if a volume that counts has the same storage as v.
func checkUnshared(namespace string, v VolumeRef, all []*nomadapi.CSIVolumeListStub, counts func(*nomadapi.CSIVolumeListStub) bool) error {
	var twins []string
	for _, other := range all {
		itself := other.Namespace == namespace && other.ID == v.ID
		if !itself && v.ExternalID != "" && other.ExternalID == v.ExternalID && other.PluginID == v.Plugin && counts(other) {
			twins = append(twins, other.Namespace+"/"+other.ID)
		}
	}
	if len(twins) == 0 {
		return nil
	}
	return api.Errorf(api.VolumeInUse, "the storage %s of volume %s is also registered as %s, whose data the delete would destroy", v.ExternalID, v.ID, text.Few(distinct(twins), 5)).
		WithHint("to keep the data, use `nomad volume deregister` instead; to delete it, deregister the others first, or name them too")
}

// checkSelectionUnshared fails if a volume outside the selection shares storage with one in it.
func checkSelectionUnshared(s Selection, all []*nomadapi.CSIVolumeListStub) error {
	outside := func(v *nomadapi.CSIVolumeListStub) bool {
		return v.Namespace != s.Namespace || !slices.Contains(s.Volumes, v.ID)
	}
	for _, v := range all {
		if outside(v) {
			continue
		}
		if err := checkUnshared(s.Namespace, VolumeRef{ID: v.ID, ExternalID: v.ExternalID, Plugin: v.PluginID}, all, outside); err != nil {
			return err
		}
	}
	return nil
}

// checkNoTwinClaimed fails if the volume's storage is claimed under another ID.
func (c *Client) checkNoTwinClaimed(ctx context.Context, in Volume) error {
	all, err := read(ctx, c, "the volumes", nomadapi.AllNamespacesNamespace, c.api.CSIVolumes().List)
	if err != nil {
		return err
	}
	return checkUnshared(in.Namespace, in.VolumeRef, all, func(v *nomadapi.CSIVolumeListStub) bool { return v.CurrentReaders+v.CurrentWriters > 0 })
}
