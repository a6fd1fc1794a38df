package rehearse

import (
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
)

func tellVolume(s *stage) {
	const volume = "my-volume"
	disk := func() nomad.Disk { return s.Nomad.Storage().Disk(nomad.ExternalID(volume)) }
	client, err := nomadapi.NewClient(&nomadapi.Config{Address: s.Env["NOMAD_ADDR"], SecretID: s.Env["NOMAD_TOKEN"]})
	if s.err = err; err != nil {
		return
	}

	s.say("Delete a volume that job web is still using.")
	s.run("volume delete "+volume, api.Refused)
	s.show(disk().Deletes == 0, "no delete reached the storage plugin")

	s.say("Drain the node that web runs on.")
	s.run("node drain n-1", api.Done)
	s.show(!slices.Contains(disk().Attached, "n-1"), "%s detached from n-1 before the CSI plugin there was stopped", volume)

	s.say("Stop web and delete its volume at once, as Terraform does.")
	s.Nomad.Settle()
	_, _, s.err = client.Jobs().Deregister("web", false, nil)
	err = client.CSIVolumes().DeleteOpts(&nomadapi.CSIVolumeDeleteRequest{ExternalVolumeID: volume}, nil)
	s.show(err != nil && !disk().Deleted, "Nomad fails: %v", err)

	s.say("Let slipway delete it.")
	before := disk()
	s.run("volume delete "+volume, api.Done)
	after := disk()
	s.show(after.Deleted && after.Deletes == before.Deletes+1 && after.DeletesInUse == before.DeletesInUse,
		"%s is gone, with one delete, sent after the detach", volume)
}
