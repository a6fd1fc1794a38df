package evacuation

import (
	"iter"
	"slices"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/fleet"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// CheckList refuses a fleet's evacuations if their end is forbidden, which no one machine's plan can see.
// It returns the volumes that they give up between them.
func CheckList(r *run.Run, pages iter.Seq2[[]*api.DecommissionInput, error]) ([]fleet.Loss, error) {
	var l list
	for rows, err := range pages {
		if err == nil {
			err = l.add(r, rows)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, cluster := range l.site.Clusters {
		if err := l.checkCluster(r.On(cluster.Connection), cluster); err != nil {
			return nil, err
		}
	}
	return l.losses, nil
}

type list struct {
	// site is surveyed for the first row.
	site    find.Site
	leavers []leaver
	losses  []fleet.Loss
}

type leaver struct {
	node    *topology.Node
	options *api.Evacuation
}

// add notes the nodes that the rows would take out, with one activity a page.
func (l *list) add(r *run.Run, rows []*api.DecommissionInput) error {
	if len(rows) == 0 || !find.AnyCluster(r) {
		return nil
	}
	if l.site.Clusters == nil {
		l.site = find.Survey(r, identity.Marks{}, "")
	}
	for _, cluster := range l.site.Clusters {
		if cluster.Trouble != nil {
			return cluster.Trouble
		}
	}
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Machine
	}
	machines, err := run.Do(r, maas.IdentifyAll, names)
	for i, machine := range machines {
		if machine.Name == "" {
			continue
		}
		machine.TrustPlaceholders = !r.Since(run.SecondEdition)
		found, _ := choiceOf(rows[i]).pick(machine, l.site.Clusters) // a row that is in doubt is refused by its own plan
		for _, f := range found {
			if !l.leaves(f.Node) {
				l.leavers = append(l.leavers, leaver{f.Node, rows[i].Evacuate})
			}
		}
	}
	return err
}

func (l *list) leaves(n *topology.Node) bool {
	return slices.ContainsFunc(l.leavers, func(other leaver) bool { return other.node == n })
}

func (l *list) checkCluster(r *run.Run, cluster *topology.Cluster) (err error) {
	leavers := slices.DeleteFunc(slices.Clone(l.leavers), func(other leaver) bool { return other.node.Cluster != cluster })
	if len(leavers) == 0 || cluster.Lacks != "" && !leavers[0].node.Plain {
		return nil
	}
	var names []string
	for _, leaver := range leavers {
		names = append(names, leaver.node.Name)
	}
	if cluster.System == talos.System {
		err = l.checkTalos(r, cluster, leavers, names)
	}
	if err == nil {
		err = l.checkRoom(cluster, leavers)
	}
	if err == nil {
		return nil
	}
	refusal := *api.AsError(err)
	refusal.Message = "the list takes " + text.Few(names, 5) + " out of " + cluster.Label + ": " + refusal.Message
	return &refusal
}

// checkTalos holds the list to the rules of a scale-down: etcd keeps its quorum, and no volume is lost that no row gives up.
func (l *list) checkTalos(r *run.Run, cluster *topology.Cluster, leavers []leaver, names []string) error {
	via, err := l.site.Talos[cluster.Connection].CheckLeaving(r, names)
	if err != nil {
		return err
	}
	kept := kube.RemovalRequest{Leaving: names, Via: via, OnlyShared: true, Consent: kube.Consent{Volumes: kubenode.VolumeConsent(r, false)}}
	givenUp := kube.RemovalRequest{Leaving: names, Via: via, OnlyVolumes: true, Consent: kube.Consent{Volumes: kubenode.VolumeConsent(r, true)}}
	for _, leaver := range leavers {
		switch {
		case leaver.options.AllowLocalData && !r.Since(run.SecondEdition):
		case leaver.options.AllowVolumeLoss:
			givenUp.Nodes = append(givenUp.Nodes, leaver.node.Name)
		default:
			kept.Nodes = append(kept.Nodes, leaver.node.Name)
		}
	}
	if len(leavers) > 1 && len(kept.Nodes) > 0 {
		if _, err := run.Do(r, kube.CheckRemoval, kept); err != nil {
			return err
		}
	}
	if len(givenUp.Nodes) == 0 {
		return nil
	}
	all, err := run.Do(r, kube.CheckRemoval, givenUp)
	for i, losses := range all {
		for _, volume := range losses.Volumes {
			l.losses = append(l.losses, fleet.Loss{Node: givenUp.Nodes[i], Name: volume.Name, Description: volume.String()})
		}
	}
	return err
}

// checkRoom refuses a list of several nodes that leaves none to take their work.
func (l *list) checkRoom(cluster *topology.Cluster, leavers []leaver) error {
	oneRemains := slices.ContainsFunc(cluster.Nodes, func(n *topology.Node) bool { return n.TakesWork && !l.leaves(n) })
	needsRoom := slices.ContainsFunc(leavers, func(leaver leaver) bool { return leaver.node.TakesWork && !leaver.options.AllowUnplaced })
	if oneRemains || !needsRoom || len(leavers) == 1 {
		return nil
	}
	return api.Errorf(api.NowhereToGo, "no node would be left to take their work").
		WithHint("add a node or keep one, or accept the outage with --allow-unplaced (evacuate.allow_unplaced)")
}
