package runs

import (
	"slices"
	"time"

	"github.com/slipway-dev/slipway/api"
)

const (
	pageLimit  = time.Hour
	shownNames = 40
)

// Effect is something that rows of an inventory do.
type Effect struct {
	What         string `json:"what"`
	Irreversible bool   `json:"irreversible,omitempty"`
	Rows         int    `json:"rows"`
}

func (s *Survey) add(page int, member api.Member) {
	s.Total++
	if len(s.First) < shownNames {
		s.First = append(s.First, member.Name)
	}
	note := func(holds bool, what string, irreversible bool) {
		if !holds {
			return
		}
		i := slices.IndexFunc(s.Effects, func(e Effect) bool { return e.What == what })
		if i < 0 {
			i, s.Effects = len(s.Effects), append(s.Effects, Effect{What: what, Irreversible: irreversible})
		}
		s.Effects[i].Rows++
	}
	switch row := member.Input.(type) {
	case *api.EnrollInput:
		note(row.Adopt, "take over a row that MAAS already has", false)
		note(row.AllowPoweredOn, "restart a machine that is powered on", false)
		note(row.Layout != nil, "apply a layout", false)
		note(row.Deploy != nil, "install an operating system, which overwrites the disks", true)
	case *api.ConfigureInput:
		note(row.Recommission, "commission again, which wipes the configuration", true)
		note(row.Layout != nil, "apply a layout", false)
	case *api.DecommissionInput:
		note(row.Evacuate.On(), "evacuate, where a cluster has it", true)
		note(row.AllowDeployed, "release, even if deployed", true)
		note(row.Erasure() != api.EraseNone, "erase the disks ("+string(row.Erasure())+")", true)
		note(row.Erasure() == api.EraseNone, "ask for no erase of the disks", false)
		note(row.AllowUncheckedErase, "erase the host of a CSI plugin without a check", false)
		note(row.AllowNamesake, "take a node of the same name for another machine", false)
		if e := row.Evacuate; e.On() {
			note(e.AllowDead, "give up a node that does not answer", false)
			note(e.AllowLocalData, "lose emptyDir volumes", false)
			note(e.AllowVolumeLoss, "lose local volumes and hostPath data", true)
			note(e.AllowDegradedStorage, "take a node from storage that is not healthy", false)
			note(e.AllowUnmanagedPods, "lose pods without a controller", false)
			note(e.WipeDataDisks, "wipe a Talos node's data disks", true)
			note(e.AllowUnplaced, "stop work that has nowhere to go", false)
			note(e.AllowOnlyController, "stop a CSI plugin's only controller", false)
		}
		note(!row.RecordOnly, "power off", true)
		note(!row.KeepRecord, "delete the record", true)
		if row.Evacuate.On() && !slices.Contains(s.Evacuating, page) {
			s.Evacuating = append(s.Evacuating, page)
		}
	}
}
