package kubenode

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// VolumeConsent is that of a plan. A run of the first edition has none, and goes by allow_local_data.
func VolumeConsent(r *run.Run, allowed bool) *kube.VolumeConsent {
	if !r.Since(run.SecondEdition) {
		return nil
	}
	return &kube.VolumeConsent{Any: allowed}
}

// PlanLosses refuses what the options do not allow, and holds each node with data to the volumes that it has now.
// leaving are all the nodes that go. It returns those of Longhorn and Rook that the cluster uses.
func PlanLosses(r *run.Run, leaving, withData []*Node, options api.ScaleDownOptions) (stores []string, err error) {
	consent := kube.Consent{
		UnmanagedPods: options.AllowUnmanagedPods, LocalData: options.AllowLocalData, Volumes: VolumeConsent(r, options.AllowVolumeLoss),
	}
	request := kube.RemovalRequest{Nodes: names(withData), Leaving: names(leaving), Consent: consent, Via: leaving[0].target.Via}
	all, err := run.Do(r, kube.CheckRemoval, request)
	for i, losses := range all {
		n := withData[i]
		n.warnOfLosses(r, losses)
		n.consent, stores = consent, losses.Stores
		if consent.Volumes != nil {
			n.consent.Volumes = &kube.VolumeConsent{Planned: true}
		}
		for _, volume := range losses.Volumes {
			n.consent.Volumes.Names = append(n.consent.Volumes.Names, volume.Name)
			n.lost.Add("lost for good", volume.String())
		}
	}
	return stores, err
}

// planAbsence is PlanLosses for a node that comes back. Its volumes stay, so only its pods need consent.
func (n *Node) planAbsence(r *run.Run, options api.PodConsent) (stores []string, _ error) {
	n.stays = true
	n.consent = kube.Consent{UnmanagedPods: options.AllowUnmanagedPods, LocalData: options.AllowLocalData, Volumes: &kube.VolumeConsent{Any: true}}
	all, err := run.Do(r, kube.CheckRemoval, n.alone())
	for _, losses := range all {
		n.warnOfLosses(r, losses)
		stores = losses.Stores
	}
	return stores, err
}

// alone asks what the node would lose if it were the only one to go.
func (n *Node) alone() kube.RemovalRequest {
	self := []string{n.target.Name}
	return kube.RemovalRequest{Nodes: self, Leaving: self, Consent: n.consent, Via: n.target.Via, Stays: n.stays}
}

func (n *Node) warnOfLosses(r *run.Run, losses kube.Losses) {
	if lost := slices.Concat(losses.UnmanagedPods, losses.LocalData); len(lost) > 0 {
		r.Warn("lost for good with %s: %s", n.target.Name, strings.Join(lost, ", "))
	}
}

// ShowLosses lists the volumes that go with the node in the step that gives them up.
func (n *Node) ShowLosses(step *run.Step) {
	step.Details, step.Unbound = append(step.Details, n.lost...), n.lost
	if n.consent.Volumes != nil {
		step.Losses = n.consent.Volumes.Names
	}
}

func names(nodes []*Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.target.Name)
	}
	return names
}
