package rack

import "slices"

// PowerChange says that a server was switched on or off.
type PowerChange struct {
	Index int
	Name  string
	On    bool
	// FromNetwork is true when it starts an image from the network, and so nothing that is on its disks.
	FromNetwork bool
}

type watcher struct{ notify func(PowerChange) }

// announcement goes only to those who were watching when the change happened.
type announcement struct {
	change   PowerChange
	watchers []*watcher
}

// PowerOn switches a server on, as its button does: a dead BMC is no obstacle.
func (r *Rack) PowerOn(index int) { r.Update(index, func(s *Server) { s.On = true }) }

// Netboot switches a server on to start an image from the network.
func (r *Rack) Netboot(index int) {
	r.Update(index, func(s *Server) { s.On, s.fromNetwork = true, true })
}

// PowerOff switches a server off.
func (r *Rack) PowerOff(index int) { r.Update(index, func(s *Server) { s.On = false }) }

// Watch reports power changes until stop is called; one already on its way may
// still arrive. They come in order on another goroutine, so a simulator can
// switch a server while it holds the lock that its own notify takes.
func (r *Rack) Watch(notify func(PowerChange)) (stop func()) {
	w := &watcher{notify}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers = append(r.watchers, w)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.watchers = slices.DeleteFunc(r.watchers, func(other *watcher) bool { return other == w })
	}
}

func (r *Rack) announce(change PowerChange) {
	if len(r.watchers) == 0 {
		return
	}
	r.pending = append(r.pending, announcement{change, slices.Clone(r.watchers)})
	if !r.delivering {
		r.delivering = true
		go r.deliver()
	}
}

func (r *Rack) deliver() {
	for {
		r.mu.Lock()
		changes := r.pending
		r.pending, r.delivering = nil, len(changes) > 0
		r.mu.Unlock()
		if len(changes) == 0 {
			return
		}
		for _, announced := range changes {
			for _, w := range announced.watchers {
				w.notify(announced.change)
			}
		}
	}
}
