package run

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Lock names a resource, such as {"maas", "hostname", "node01"}.
type Lock struct {
	System, Kind, Name string
	// Connection is empty for that of the handle which takes the lock.
	Connection string
	// Site reads the name that the system gives itself, for one whose pin is only an address.
	Site task.Def[task.None, string]
}

// locking is what a run knows of its locks.
type locking struct {
	// locks are held for the whole run, and stepLocks for one step.
	locks     claim
	stepLocks []*stepLock
	// lockNames has the resource behind each ID, in words.
	lockNames map[string]string
	// claims counts those made so far.
	claims int
	// retaking is true while one of several parallel steps is taking the locks again.
	retaking bool
}

// claim is some locks that are taken together.
type claim struct {
	ids []string
	// token is set from the first try at taking them until they are released.
	token string
	// held is true once they are taken, until that has to be checked again.
	held bool
	childLocks
}

// lockID is the ID of a lock under the system's address.
func (r *Run) lockID(l Lock) string {
	return r.lockIDAt(r.On(cmp.Or(l.Connection, r.connection)).Pin(l.System), l)
}

func (r *Run) lockIDAt(system string, l Lock) string {
	id := "lock/" + l.System + "/" + system + "/" + l.Kind + "/" + l.Name
	if r.lockNames == nil {
		r.lockNames = map[string]string{}
	}
	r.lockNames[id] = l.Kind + " " + l.Name
	return id
}

// lockIDs returns the IDs of the locks, sorted. Each has one under the system's address, which runs
// of the first edition know, and one under its own name, which is the same however it is reached.
func (r *Run) lockIDs(locks []Lock) ([]string, error) {
	var ids []string
	sites := map[string]string{}
	for _, l := range locks {
		ids = append(ids, r.lockID(l))
		if l.Site.Name == "" || !r.Since(SecondEdition) {
			continue
		}
		key := api.PinKey(l.System, l.Connection)
		if _, asked := sites[key]; !asked {
			site, err := Do(r.On(l.Connection), l.Site, task.None{})
			if err != nil {
				return nil, err
			}
			sites[key] = site
		}
		ids = append(ids, r.lockIDAt(runs.SitePrefix+sites[key], l))
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// RequireLocked lets Plan refuse to act on a resource that has turned up since Locks.
func (r *Run) RequireLocked(locks ...Lock) error {
	for _, l := range locks {
		if r.Since(SecondEdition) && !slices.ContainsFunc(r.wanted, func(held Lock) bool { return r.lockID(held) == r.lockID(l) }) {
			return api.Errorf(api.ChangedMeanwhile, "%s %s has turned up since the run took its locks", l.Kind, l.Name).WithHint("start the run again")
		}
	}
	return nil
}

// lock takes all the locks or none.
func (r *Run) lock(locks []Lock) (err error) {
	// Whoever reserved a lock under the address has done so under the system's own name too.
	if !slices.ContainsFunc(locks, func(l Lock) bool { return !slices.Contains(r.setup.Held, r.lockID(l)) }) {
		r.locks = claim{ids: r.setup.Held, held: true}
		return nil
	}
	if r.locks.ids, err = r.lockIDs(locks); err != nil {
		return err
	}
	r.startChildrenAtOnce()
	giveUp := r.Now().Add(time.Duration(r.options.WaitForLock))
	for {
		conflict, err := r.take(&r.locks)
		if err != nil || conflict.Lock == "" {
			return err
		}
		r.releaseChildren(&r.locks)
		if !r.Now().Before(giveUp) {
			return r.busy(conflict.Lock, conflict.Holder)
		}
		what := "the lock on " + r.lockName(conflict.Lock)
		if _, err := Wait(r, runs.AwaitLock, what, conflict.Lock, Within(giveUp.Sub(r.Now()))); err != nil && !api.IsType(err, api.TimedOut) {
			return err
		}
	}
}

// doubtLocks has the next step make sure of the locks. Someone may delete the table while a run waits for a person.
func (r *Run) doubtLocks() {
	r.locks.held = false
	for _, l := range r.stepLocks {
		l.held = false
	}
}

// retakeLocks takes the locks again, if they are in doubt.
func (r *Run) retakeLocks() error {
	_ = workflow.Await(r.detached().ctx, func() bool { return !r.retaking }) // a detached context never ends
	r.retaking = true
	defer func() { r.retaking = false }()
	conflict, err := r.take(&r.locks)
	if err == nil && conflict.Lock != "" {
		return r.busy(conflict.Lock, conflict.Holder)
	}
	return err
}

// take takes a claim's locks unless they are held, and says if another run has one.
func (r *Run) take(c *claim) (runs.Conflict, error) {
	if !r.Since(SecondEdition) {
		return r.takeChildren(c)
	}
	if c.held || len(c.ids) == 0 {
		return runs.Conflict{}, nil
	}
	if c.token == "" {
		r.claims++
		c.token = fmt.Sprintf("%s/%d", r.setup.Owner.Run, r.claims)
	}
	// Detached, so that the claim cannot land after its release.
	conflict, err := Do(r.detached(), runs.TakeLocks, runs.Taking{Token: c.token, Locks: c.ids})
	c.held = err == nil && conflict.Lock == ""
	return conflict, err
}

func (r *Run) lockName(id string) string { return cmp.Or(r.lockNames[id], id) }

// busy is the error for a lock, of those that the run has named, which another run holds.
func (r *Run) busy(lockID string, holder runs.Holder) *api.Error {
	by := "run " + holder.ID
	if holder.Fleet != "" {
		by += " of fleet " + holder.Fleet
	}
	if holder.Stuck {
		by += ", which is stuck"
	}
	failure := api.Errorf(api.ResourceBusy, "%s is held by %s", r.lockName(lockID), by)
	switch id := text.Shell(holder.ID); {
	case holder.Fleet != "":
		return failure.WithHint("see `slipway status %s`; `slipway cancel %[1]s` stops that fleet", text.Shell(holder.Fleet))
	case holder.Stuck:
		return failure.WithHint("see `slipway status %s`, then `slipway retry %[1]s` or `slipway abandon %[1]s`", id)
	default:
		return failure.WithHint("finish it with `slipway resume %s`, stop it with `slipway cancel %[1]s`, or set wait_for_lock", id)
	}
}

// unlockAtEnd frees the locks where closing would be too late: whoever hears
// from the webhook that the run has ended may start the next one at once.
func (r *Run) unlockAtEnd() {
	if r.setup.supervised() || r.Since(SecondEdition) && !r.setup.Webhook {
		return
	}
	claims := []*claim{&r.locks}
	for _, l := range r.stepLocks {
		claims = append(claims, &l.claim)
	}
	r.release(claims...)
}

// release frees locks, and returns once the next run can take them.
func (r *Run) release(claims ...*claim) {
	r.releaseChildren(claims...)
	var tokens []string
	for _, c := range claims {
		if c.token != "" {
			tokens = append(tokens, c.token)
		}
		c.token, c.held = "", false
	}
	if len(tokens) == 0 {
		return
	}
	if _, err := Do(r.detached(), runs.ReleaseLocks, tokens); err != nil {
		workflow.GetLogger(r.root).Warn("cannot release a lock, so it is held until the run ends", "error", err)
	}
}
