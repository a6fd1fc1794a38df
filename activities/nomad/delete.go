package nomad

import (
	"context"
	"strings"
	"unicode"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Volume is one volume, with what its plugin needs to act on it.
type Volume struct {
	Namespace string `json:"namespace"`
	VolumeRef
	Secrets []api.CSISecret `json:"secrets,omitempty"`
}

func reveal(ctx context.Context, secrets []api.CSISecret) (nomadapi.CSISecrets, error) {
	values := nomadapi.CSISecrets{}
	for _, secret := range secrets {
		value, err := task.Reveal(ctx, secret.Value)
		if err != nil {
			return nil, err
		}
		if strings.ContainsFunc(value, func(r rune) bool { return r == ',' || unicode.IsControl(r) }) {
			return nil, api.Errorf(api.InvalidInput, "csi_secrets: the value of %s has a comma or a line break, where Nomad would cut it short", secret.Name).
				WithHint("store it with the volume instead, with `nomad volume register`")
		}
		values[secret.Name] = value
	}
	return values, nil
}

// deleteVolume makes one attempt. Nomad calls the plugin before it looks at
// the claims, so the check here is all that protects a running job's data.
func (c *Client) deleteVolume(ctx context.Context, in Volume) (api.VolumeState, error) {
	secrets, err := reveal(ctx, in.Secrets)
	if err != nil {
		return "", err
	}
	// The plugin may be slow to answer, so it is asked before the claims are read.
	listed, err := c.listingFor(ctx, in)
	if err == nil {
		err = c.checkNoTwinClaimed(ctx, in)
	}
	if err != nil {
		return "", err
	}
	existing, err := c.checkUnclaimed(ctx, Volumes{in.Namespace, []VolumeRef{in.VolumeRef}})
	if err != nil {
		return "", err
	}
	if len(existing) == 0 {
		return c.explainGone(ctx, in)
	}
	if nodes := listed[in.ExternalID]; len(nodes) > 0 {
		return "", task.Again(api.Errorf(api.VolumeStillMounted, "volume %s has no claim, but plugin %s has it attached to %s", in.ID, in.Plugin, strings.Join(nodes, ", ")).
			WithHint("something has used the volume since it detached; retry once it is detached again"))
	}
	err = c.write(ctx, in.Namespace, func(w *nomadapi.WriteOptions) error {
		// The field's name misleads: Nomad wants its own ID.
		return c.api.CSIVolumes().DeleteOpts(&nomadapi.CSIVolumeDeleteRequest{ExternalVolumeID: in.ID, Secrets: secrets}, w)
	})
	fromPlugin := says(err, "controller delete volume")
	switch {
	case err == nil:
		_ = task.Sent(ctx, deleteWrite, nil) // returns what it is given
		return api.VolumeDeleted, c.confirmGone(ctx, in)
	case !fromPlugin && says(err, "volume in use: "+in.ID):
		return "", api.Errorf(api.VolumeDataLost, "a job claimed volume %s just as it was deleted: the plugin has destroyed its data, and Nomad keeps the record", in.ID).
			WithHint("stop that job (`nomad volume status` names it), then retry to remove the record")
	case fromPlugin && says(err, "code = NotFound"):
		return c.deregisterVolume(ctx, in)
	case fromPlugin && says(err, "code = Aborted", "code = FailedPrecondition", "code = Internal"):
		return "", task.Again(api.Errorf(api.VolumeStillMounted, "volume %s has no claim, but its plugin refuses to delete it: %s", in.ID, wordsOf(err)).
			WithHint("an unmount may have failed; see the node plugin's log and free the volume there, then retry"))
	case fromPlugin && says(err, "code = InvalidArgument", "code = PermissionDenied", "code = Unauthenticated", "code = Unimplemented"):
		return "", api.Errorf(api.RequestRejected, "the plugin will not delete volume %s: %s", in.ID, wordsOf(err)).
			WithHint("if the plugin needs a secret, give it in csi_secrets")
	}
	return "", task.Sent(ctx, deleteWrite, classify("delete volume "+in.ID, err))
}

const deleteWrite = "delete"

// confirmGone never fails for good, since that could pass for a delete that was turned down.
func (c *Client) confirmGone(ctx context.Context, in Volume) error {
	v, _, err := c.readVolume(ctx, in.Namespace, in.ID)
	switch {
	case task.IsFinal(err):
		return task.Unsure(api.Errorf(api.SystemUnavailable, "%v", err))
	case v != nil && refOf(v) == in.VolumeRef:
		return task.Unsure(api.Errorf(api.SystemUnavailable, "Nomad still has volume %s after it was told to remove it", in.ID))
	default:
		return err
	}
}

// listingFor returns the listing of the volume's plugin.
func (c *Client) listingFor(ctx context.Context, in Volume) (listing, error) {
	found := plugins{}
	if err := c.readPlugin(ctx, found, in.Plugin); err != nil {
		return nil, err
	}
	return c.readListing(ctx, in.Namespace, found[in.Plugin])
}

// stillStored reports whether the plugin lists the volume's storage.
func (c *Client) stillStored(ctx context.Context, in Volume) (bool, error) {
	listed, err := c.listingFor(ctx, in)
	_, stored := listed[in.ExternalID]
	return stored, err
}

// explainGone tells this run's delete, whose reply was lost, from someone else's removal.
func (c *Client) explainGone(ctx context.Context, in Volume) (api.VolumeState, error) {
	stored, err := c.stillStored(ctx, in)
	switch {
	case err != nil:
		return "", err
	case stored:
		task.Warn(ctx, "Nomad no longer has volume %s, but plugin %s still lists its storage %s: someone may have only deregistered it", in.ID, in.Plugin, in.ExternalID)
	case task.MayHaveSent(ctx, deleteWrite):
		return api.VolumeDeleted, nil
	default:
		task.Warn(ctx, "volume %s was removed by someone else during the run", in.ID)
	}
	return api.VolumeMissing, nil
}

// deregisterVolume clears a record whose storage is gone, which a delete never will.
func (c *Client) deregisterVolume(ctx context.Context, in Volume) (api.VolumeState, error) {
	stored, err := c.stillStored(ctx, in)
	if err != nil {
		return "", err
	}
	if stored {
		return "", task.Again(api.Errorf(api.RequestRejected, "plugin %s lists the storage of volume %s, yet cannot find it to delete", in.Plugin, in.ID))
	}
	err = c.write(ctx, in.Namespace, func(w *nomadapi.WriteOptions) error { return c.api.CSIVolumes().Deregister(in.ID, false, w) })
	if err != nil {
		return "", classify("deregister volume "+in.ID, err)
	}
	task.Warn(ctx, "plugin %s no longer had the storage %s of volume %s, so only Nomad's record was removed", in.Plugin, in.ExternalID, in.ID)
	return api.VolumeDeregistered, c.confirmGone(ctx, in)
}
