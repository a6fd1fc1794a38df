// Package rack is the imaginary hardware that all simulators share, so that a
// server which one of them powers off or wipes is off or wiped for the others.
package rack

import (
	"slices"
	"sync"
)

// Rack holds the servers and is safe for concurrent use. A method that is given
// the index of no server panics.
type Rack struct {
	mu      sync.Mutex
	servers []Server
	byMAC   map[string]int
	byName  map[string]int
	byBMC   map[bmcKey]int

	watchers   []*watcher
	pending    []announcement
	delivering bool
}

type bmcKey struct{ address, instance string }

// New racks n standard servers, all switched off.
func New(n int) *Rack {
	r := &Rack{byMAC: map[string]int{}, byName: map[string]int{}, byBMC: map[bmcKey]int{}}
	for range n {
		r.Add()
	}
	return r
}

// Add racks one more standard server, with the given changes.
func (r *Rack) Add(changes ...func(*Server)) Server {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers = append(r.servers, standard(len(r.servers)+1))
	return r.update(len(r.servers), changes)
}

// Update changes a server and returns the result. A change must not call the Rack.
func (r *Rack) Update(index int, changes ...func(*Server)) Server {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.update(index, changes)
}

// Len returns the number of servers, which is also the highest index.
func (r *Rack) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.servers)
}

// Server returns the server with that index.
func (r *Rack) Server(index int) Server {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers[index-1].clone()
}

// ByMAC finds the server that has that card.
func (r *Rack) ByMAC(mac string) (Server, bool) { return find(r, r.byMAC, mac) }

// ByName finds a cluster node.
func (r *Rack) ByName(name string) (Server, bool) { return find(r, r.byName, name) }

// ByBMC finds the server behind a BMC, dead or alive.
func (r *Rack) ByBMC(address, instance string) (Server, bool) {
	return find(r, r.byBMC, bmcKey{address, instance})
}

// Fill puts data on every disk of a server, as a running system would.
func (r *Rack) Fill(index int) { r.setDisks(index, true, NotErased) }

// Erase wipes every disk of a server.
func (r *Rack) Erase(index int, how Erasure) { r.setDisks(index, false, how) }

func (r *Rack) setDisks(index int, hasData bool, erased Erasure) {
	r.Update(index, func(s *Server) {
		for i := range s.Disks {
			s.Disks[i].HasData, s.Disks[i].Erased = hasData, erased
		}
	})
}

func find[K comparable](r *Rack, in map[K]int, key K) (Server, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index, ok := in[key]
	if !ok {
		return Server{}, false
	}
	return r.servers[index-1].clone(), true
}

func (r *Rack) update(index int, changes []func(*Server)) Server {
	old := r.servers[index-1]
	s := old.clone()
	for _, change := range changes {
		change(&s)
	}
	fromNetwork := s.fromNetwork
	s.Index, s.fromNetwork = index, false
	r.servers[index-1] = s.clone()

	for _, nic := range old.NICs {
		forget(r.byMAC, nic.MAC, index)
	}
	forget(r.byName, old.Name, index)
	forget(r.byBMC, bmcKey{old.BMC.Address, old.BMC.Instance}, index)
	for _, nic := range s.NICs {
		r.byMAC[nic.MAC] = index
	}
	if s.Name != "" {
		r.byName[s.Name] = index
	}
	r.byBMC[bmcKey{s.BMC.Address, s.BMC.Instance}] = index

	if s.On != old.On {
		r.announce(PowerChange{Index: index, Name: s.Name, On: s.On, FromNetwork: fromNetwork})
	}
	return s
}

// forget leaves a key alone if it has moved to another server meanwhile.
func forget[K comparable](in map[K]int, key K, index int) {
	if in[key] == index {
		delete(in, key)
	}
}

// RemoveNIC pulls a card out of a server.
func RemoveNIC(mac string) func(*Server) {
	return func(s *Server) {
		s.NICs = slices.DeleteFunc(s.NICs, func(n NIC) bool { return n.MAC == mac })
	}
}

// RemoveDisk pulls a drive out of a server.
func RemoveDisk(serial string) func(*Server) {
	return func(s *Server) {
		s.Disks = slices.DeleteFunc(s.Disks, func(d Disk) bool { return d.Serial == serial })
	}
}

// KillBMC makes a server's BMC stop answering.
func KillBMC(s *Server) { s.BMC.Dead = true }
