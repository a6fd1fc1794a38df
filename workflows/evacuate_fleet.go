package workflows

import (
	"iter"
	"slices"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/fleet"
	"github.com/slipway-dev/slipway/workflows/run"
)

func evacuates(row api.Row) bool { return row.(*api.DecommissionInput).Evacuate.On() }

// checkEvacuations refuses a list whose end is forbidden, so that none of it starts.
func checkEvacuations(r *run.Run, pages iter.Seq2[[]api.Row, error]) ([]fleet.Loss, error) {
	j := &jointJudge{r: r}
	for rows, err := range pages {
		if err == nil {
			err = j.add(rows)
		}
		if err != nil {
			return nil, err
		}
	}
	err := j.verdict()
	return j.losses, err
}

// jointJudge judges a fleet's evacuations as a whole, for what no one machine's plan can see.
type jointJudge struct {
	r *run.Run
	// clusters are surveyed for the first row that evacuates.
	clusters []*scheduler
	leavers  []fleetLeaver
	losses   []fleet.Loss
}

type fleetLeaver struct {
	*hostedNode
	options *api.Evacuation
}

// add notes the nodes that the rows would take out, with one activity a page.
func (j *jointJudge) add(rows []api.Row) (err error) {
	if len(rows) == 0 || !hasSchedulers(j.r) {
		return nil
	}
	if j.clusters == nil {
		if j.clusters, err = surveySchedulers(j.r, nomad.HostQuery{}); err != nil {
			return err
		}
	}
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.(*api.DecommissionInput).Machine
	}
	machines, err := run.Do(j.r, maas.IdentifyAll, names)
	for i, machine := range machines {
		if machine.Name == "" {
			continue
		}
		machine.TrustPlaceholders = !j.r.Since(run.SecondEdition)
		row := rows[i].(*api.DecommissionInput)
		nodes, _ := locate(j.clusters, machine, row) // its own run refuses a row that is in doubt
		for _, n := range nodes {
			if !j.leaves(n.hostedNode) {
				j.leavers = append(j.leavers, fleetLeaver{n.hostedNode, row.Evacuate})
			}
		}
	}
	return err
}

func (j *jointJudge) leaves(n *hostedNode) bool {
	return slices.ContainsFunc(j.leavers, func(l fleetLeaver) bool { return l.hostedNode == n })
}

// verdict refuses a list whose end is forbidden, so that none of it starts.
func (j *jointJudge) verdict() error {
	for _, s := range j.clusters {
		leavers := slices.DeleteFunc(slices.Clone(j.leavers), func(l fleetLeaver) bool { return l.in != s })
		if len(leavers) == 0 || s.lacks != "" {
			continue
		}
		var err error
		if s.view != nil {
			err = j.judgeTalos(j.r.On(s.connection), s.view, leavers)
		}
		if err == nil {
			err = j.judgeRoom(s, leavers)
		}
		if err != nil {
			refusal := *api.AsError(err)
			refusal.Message = "the list takes " + text.Few(leaverNames(leavers), 5) + " out of " + s.label + ": " + refusal.Message
			return &refusal
		}
	}
	return nil
}

func leaverNames(leavers []fleetLeaver) (names []string) {
	for _, l := range leavers {
		names = append(names, l.Name)
	}
	return names
}

// judgeTalos holds the list to the rules of ScaleDownCluster: etcd keeps its quorum, and no volume is left without a node.
func (j *jointJudge) judgeTalos(r *run.Run, v *clusterView, leavers []fleetLeaver) error {
	var members []string
	var entries []*rosterEntry
	for _, l := range leavers {
		entries = append(entries, l.entry)
		for _, m := range v.Etcd.Members {
			if l.entry.member && (talos.SameName(m.Name, l.Name) || slices.Contains(m.Addresses, l.entry.address())) {
				members = append(members, m.ID)
			}
		}
	}
	rest, err := v.Etcd.Remove(members...)
	if err != nil {
		return err
	}
	if len(members) > 0 && rest.NoToleranceWarning() != "" {
		r.Warn("%s", rest.NoToleranceWarning())
	}
	return j.judgeVolumes(r, leavers, v.controlPlanes(entries))
}

// judgeVolumes refuses a list that would lose a volume which no one row would, and lists what the rows give up.
func (j *jointJudge) judgeVolumes(r *run.Run, leavers []fleetLeaver, via []string) error {
	shared := kube.RemovalRequest{Leaving: leaverNames(leavers), Via: via, OnlyShared: true, Consent: kube.Consent{Volumes: volumeConsent(r, false)}}
	given := kube.RemovalRequest{Leaving: shared.Leaving, Via: via, OnlyVolumes: true, Consent: kube.Consent{Volumes: volumeConsent(r, true)}}
	for _, l := range leavers {
		switch {
		case l.options.AllowLocalData && !r.Since(run.SecondEdition):
		case l.options.AllowVolumeLoss:
			given.Nodes = append(given.Nodes, l.Name)
		default:
			shared.Nodes = append(shared.Nodes, l.Name)
		}
	}
	if len(leavers) > 1 && len(shared.Nodes) > 0 {
		if err := run.Call(kube.CheckRemoval, shared)(r); err != nil {
			return err
		}
	}
	if len(given.Nodes) == 0 {
		return nil
	}
	all, err := run.Do(r, kube.CheckRemoval, given)
	for i, losses := range all {
		for _, volume := range losses.Volumes {
			j.losses = append(j.losses, fleet.Loss{Node: given.Nodes[i], Name: volume.Name, Description: volume.String()})
		}
	}
	return err
}

// judgeRoom refuses a list of several nodes that leaves none to take their work.
func (j *jointJudge) judgeRoom(s *scheduler, leavers []fleetLeaver) error {
	remains := slices.ContainsFunc(s.nodes, func(n *hostedNode) bool { return n.takesWork() && !j.leaves(n) })
	objects := slices.ContainsFunc(leavers, func(l fleetLeaver) bool { return l.takesWork() && !l.options.AllowUnplaced })
	if remains || !objects || len(leavers) == 1 {
		return nil
	}
	return api.Errorf(api.NowhereToGo, "no node would be left to take their work").
		WithHint("add a node or keep one, or accept the outage with --allow-unplaced (evacuate.allow_unplaced)")
}

func (n *hostedNode) takesWork() bool {
	if n.entry == nil {
		return n.alive && n.host.Eligible
	}
	node := n.entry.node
	return node != nil && node.Ready && !node.Cordoned && !node.Tainted
}
