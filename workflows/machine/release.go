package machine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// eraseLimit is long because MAAS sets none, and zeroing a shelf of large disks takes days.
const eraseLimit = 7 * 24 * time.Hour

// release is one release of a machine, with or without an erase.
type release struct {
	machine *Machine
	erase   api.Erase
	scripts []string
	// siteErases is true if the plan said that the site erases every released machine.
	siteErases bool
	tried      bool
	// request is nil before the first try, and after one that is over, so that a retry starts another.
	request *maas.ReleaseRequest
}

// prepare checks the machine, and makes the request that do sends.
func (l *release) prepare(r *run.Run) error {
	if l.request != nil {
		return nil
	}
	wanted := maas.ReleaseRequest{Seen: l.machine.Row, Erase: l.erase, Scripts: l.scripts, SiteErases: l.siteErases, Again: l.tried}
	request, err := run.Do(r, maas.PrepareRelease, wanted)
	if err == nil {
		l.request = &request
	}
	return err
}

func (l *release) do(r *run.Run) (released maas.Released, err error) {
	_, err = run.Do(r, maas.Release, *l.request)
	err = untouchedIfTurnedDown(r, err)
	if err == nil {
		released, err = run.Wait(r, maas.AwaitReleased, l.awaited(), *l.request, run.Within(eraseLimit))
	}
	if err == nil || api.IsType(err, api.EraseFailed) || api.IsType(err, api.BMCUnreachable) {
		l.request, l.tried = nil, true
	}
	return released, l.machine.setRow(released.Row, err)
}

func (l *release) awaited() string {
	switch name := l.machine.Hostname; {
	case l.erase == api.EraseNone:
		return name + " to be released"
	case l.machine.PowerType == api.PowerManual:
		return "someone to boot " + name + " from the network, and for its disks to be erased"
	default:
		return "the disks of " + name + " to be erased"
	}
}

func describeDisks(disks []api.DiskReceipt) (lines []string) {
	for _, disk := range disks {
		lines = append(lines, fmt.Sprintf("disk %s: %s, %d GB", cmp.Or(disk.Serial, disk.Name), disk.Model, disk.Bytes/1e9))
	}
	return lines
}
