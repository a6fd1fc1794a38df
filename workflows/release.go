package workflows

import (
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// eraseLimit is long because MAAS sets none, and zeroing a shelf of large disks takes days.
const eraseLimit = 7 * 24 * time.Hour

// release is one release of a machine, with or without an erase.
type release struct {
	*machine
	erase api.Erase
	// siteErases is true if the plan said that the site erases every released machine.
	siteErases bool
	tried      bool
	// request is nil before the first try, and after one that is over, so that a retry starts another.
	request *maas.ReleaseRequest
}

// prepare is the guard of do.
func (l *release) prepare(r *run.Run) error {
	if l.request != nil {
		return nil
	}
	request, err := run.Do(r, maas.PrepareRelease, maas.ReleaseRequest{Seen: l.Row, Erase: l.erase, SiteErases: l.siteErases, Again: l.tried})
	if err == nil {
		l.request = &request
	}
	return err
}

func (l *release) do(r *run.Run) (maas.Released, error) {
	var released maas.Released
	_, err := run.Do(r, maas.Release, *l.request)
	if err = untouchedIfTurnedDown(r, err); err == nil {
		what := l.Hostname + " to be released"
		if l.erase != api.EraseNone {
			what = "the disks of " + l.Hostname + " to be erased"
		}
		if l.PowerType == api.PowerManual && l.erase != api.EraseNone {
			what = "someone to boot " + l.Hostname + " from the network, and for its disks to be erased"
		}
		released, err = run.Wait(r, maas.AwaitReleased, what, *l.request, run.Within(eraseLimit))
	}
	if err == nil || api.IsType(err, api.EraseFailed) || api.IsType(err, api.BMCUnreachable) {
		l.request, l.tried = nil, true
	}
	return released, l.see(released.Row, err)
}
