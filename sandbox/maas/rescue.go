package maas

func (s *Server) enterRescue(r *request) error {
	n, before := r.node, r.node.status
	switch {
	case n.bmc == nil:
		return errNoPowerType
	case before.in(Commissioning, Deploying, Releasing, DiskErasing, Testing, Rescue, ExitingRescue):
		return conflict("Invalid transition: %s -> %s.", before, EnteringRescue)
	}
	n.owner, n.userData = r.who.name, ""
	s.logRequest(r, "User starting rescue mode")
	s.setStatus(n, EnteringRescue)
	s.log(n, levelInfo, string(EnteringRescue), "")
	s.begin(n, FailedEnteringRescue, s.pxeBoot(n, "rescue mode"), reported(func() {
		s.log(n, levelInfo, string(Rescue), "")
		s.setStatus(n, Rescue)
	}))
	r.postCommit = func() error {
		err := s.netboot(n)
		if err != nil {
			s.setStatus(n, before)
		}
		return err
	}
	return nil
}

// exitRescue ends when the BMC shows the right state, not when the system is up.
func (s *Server) exitRescue(r *request) error {
	n := r.node
	if !n.status.in(Rescue, EnteringRescue, FailedEnteringRescue) {
		return conflict("Invalid transition: %s -> %s.", n.status, ExitingRescue)
	}
	s.logRequest(r, "User stopping rescue mode")
	s.setStatus(n, ExitingRescue)
	r.postCommit = func() error {
		err := s.switchPower(n, false)
		if err == nil && n.previous == Deployed {
			err = s.switchPower(n, true)
		}
		if err != nil {
			return err
		}
		s.begin(n, "", byMAAS(func() {
			s.log(n, levelInfo, "Exited rescue mode", "")
			if s.setStatus(n, n.previous); n.status != Deployed {
				n.owner = ""
			}
		}))
		return nil
	}
	return nil
}
