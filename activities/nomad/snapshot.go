package nomad

import (
	"context"
	"crypto/sha256"
	"fmt"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Snapshot is a snapshot of a volume.
type Snapshot struct {
	Volume Volume `json:"volume"`
	// Name makes taking it harmless to repeat: CSI returns the snapshot that has the name.
	Name string `json:"name"`
	// SnapshotID and Ready are the plugin's answer.
	SnapshotID string `json:"snapshot_id,omitempty"`
	Ready      bool   `json:"ready,omitempty"`
}

// SnapshotName is the same for every try of one run, and plain enough for any storage.
func SnapshotName(run string, v VolumeRef) string {
	digest := sha256.Sum256([]byte(run + "/" + v.ID))
	return fmt.Sprintf("slipway-%x", digest[:8])
}

func (c *Client) takeSnapshot(ctx context.Context, in Snapshot) (Snapshot, error) {
	secrets, err := reveal(ctx, in.Volume.Secrets)
	if err != nil {
		return in, err
	}
	err = c.write(ctx, in.Volume.Namespace, func(w *nomadapi.WriteOptions) error {
		want := &nomadapi.CSISnapshot{SourceVolumeID: in.Volume.ID, PluginID: in.Volume.Plugin, Name: in.Name, Secrets: secrets}
		reply, _, err := c.api.CSIVolumes().CreateSnapshot(want, w)
		if err == nil && len(reply.Snapshots) == 1 {
			in.SnapshotID, in.Ready = reply.Snapshots[0].ID, reply.Snapshots[0].IsReady
		}
		return err
	})
	switch {
	case says(err, "no such volume"):
		return in, api.Errorf(api.ChangedMeanwhile, "volume %s was removed by someone else before its snapshot", in.Volume.ID)
	case err == nil && in.SnapshotID == "":
		return in, api.Errorf(api.RequestRejected, "plugin %s returned no snapshot of volume %s", in.Volume.Plugin, in.Volume.ID)
	}
	return in, classify("snapshot volume "+in.Volume.ID, err)
}

// awaitSnapshot asks for the same snapshot again, which is how CSI reports progress.
func (c *Client) awaitSnapshot(ctx context.Context, in Snapshot) (task.None, error) {
	return task.None{}, task.Poll(ctx, func() (string, error) {
		if now, err := c.takeSnapshot(ctx, in); err != nil || now.Ready {
			return "", err
		}
		return "snapshot " + in.SnapshotID + " is not ready", nil
	})
}

// dropSnapshot keeps a snapshot that has become the only copy.
func (c *Client) dropSnapshot(ctx context.Context, in Snapshot) (dropped bool, err error) {
	v, _, err := c.readVolume(ctx, in.Volume.Namespace, in.Volume.ID)
	if err != nil {
		return false, err
	}
	if v == nil || refOf(v) != in.Volume.VolumeRef {
		task.Warn(ctx, "snapshot %s is kept, because someone else removed volume %s", in.SnapshotID, in.Volume.ID)
		return false, nil
	}
	secrets, err := reveal(ctx, in.Volume.Secrets)
	if err != nil {
		return false, err
	}
	err = c.write(ctx, in.Volume.Namespace, func(w *nomadapi.WriteOptions) error {
		return c.api.CSIVolumes().DeleteSnapshot(&nomadapi.CSISnapshot{ID: in.SnapshotID, PluginID: in.Volume.Plugin, Secrets: secrets}, w)
	})
	return err == nil, classify("delete snapshot "+in.SnapshotID, err)
}
