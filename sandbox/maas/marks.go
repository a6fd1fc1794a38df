package maas

import "maps"

func (s *Server) lockMachine(r *request) error {
	switch {
	case r.node.locked:
		return conflict("Machine is already locked")
	case !r.node.status.in(Deployed, Deploying):
		return conflict("Can't lock, node is not deployed or deploying")
	}
	s.logRequest(r, "User locking node")
	r.node.locked = true
	return nil
}

func (s *Server) unlockMachine(r *request) error {
	if !r.node.locked {
		return conflict("Machine is not locked")
	}
	s.logRequest(r, "User unlocking node")
	r.node.locked = false
	return nil
}

// markBroken releases the machine first. Only one that is stored as off gets
// to the end of that, and loses its owner.
func (s *Server) markBroken(r *request) error {
	n, before := r.node, r.node.status
	if n.owner != r.who.name {
		return errForbidden
	}
	s.logRequest(r, "User marking node broken")
	if before.releasable() && s.startRelease(n) != nil {
		r.postCommit = func() error {
			err := s.switchPower(n, false)
			if err == nil {
				s.edit(n, n.freeAutoAddresses)
			}
			return err
		}
	}
	s.setStatus(n, Broken)
	n.previous, n.errorText = before, r.get("comment")
	return nil
}

// markFixed calls a machine Deployed again, although it has no system on record.
func (s *Server) markFixed(r *request) error {
	n := r.node
	if n.status != Broken {
		return conflict("Can't mark a non-broken node as 'Ready'.")
	}
	s.logRequest(r, "User marking node fixed")
	n.errorText, n.os, n.series, n.kernel = "", "", "", ""
	for _, set := range n.results {
		set.forgotten = set.forgotten || set.kind == installationScript
	}
	if n.previous == Deployed {
		s.setStatus(n, Deployed)
	} else {
		s.setStatus(n, Ready)
	}
	return nil
}

// annotate sets workload annotations; an empty value removes one.
func (s *Server) annotate(r *request) error {
	notes := map[string]string{}
	maps.Copy(notes, r.node.annotations)
	for key := range r.form {
		if notes[key] = r.get(key); notes[key] == "" {
			delete(notes, key)
		}
	}
	r.node.annotations = notes
	return nil
}
