package maas

import (
	"encoding/base64"
	"slices"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

var allocateParams = []string{"system_id", "name", "zone", "pool", "tags", "agent_name", "comment", "dry_run", "verbose"}

// allocate without a system ID or name takes any machine that is Ready.
func (s *Server) allocate(r *request) (reply, error) {
	for key := range r.form {
		if !slices.Contains(allocateParams, key) {
			return reply{}, invalid(key, "No such constraint.")
		}
	}
	wanted := form{"id": r.form["system_id"], "hostname": r.form["name"], "zone": r.form["zone"], "pool": r.form["pool"], "tags": r.form["tags"]}
	r.node = first(s.filter(wanted), func(n *node) bool { return n.kind == machineNode && n.status == Ready && r.who.may(edit, n) })
	switch {
	case r.node == nil && r.has("system_id"):
		return reply{}, conflict("No machine with system ID %s available.", r.get("system_id"))
	case r.node == nil:
		return reply{}, conflict("No machine available.")
	case !r.flag("dry_run"):
		s.acquire(r.node, r.who.name, r.get("agent_name"))
	}
	return s.readNode(r)
}

func (s *Server) acquire(n *node, owner, agent string) {
	n.owner, n.agent, n.leased = owner, agent, true
	for _, v := range n.volumes() {
		v.contents().leased = v.contents().planned
	}
	s.setStatus(n, Allocated)
}

func (s *Server) deploy(r *request) error {
	n := r.node
	if n.status == Ready {
		if n.owner != "" && n.owner != r.who.name {
			return conflict("Can't allocate a machine belonging to another user.")
		}
		s.acquire(n, r.who.name, r.get("agent_name"))
	}
	if n.status != Allocated {
		return conflict("Can't deploy a machine that is in the '%s' state", n.status)
	}
	if err := s.startDeployment(n, r.form); err != nil {
		return err
	}
	r.postCommit = func() error {
		// A workflow inside MAAS powers the machine on, so the caller never sees this fail.
		if err := s.netboot(n); err != nil {
			n.endScripts(aborted)
			s.fail(n, FailedDeployment, replyFor(err).body)
		}
		return nil
	}
	return nil
}

func (s *Server) startDeployment(n *node, f form) error {
	chosen, err := chooseImage(f.get("distro_series"), f.get("hwe_kernel"))
	if err != nil {
		return err
	}
	if err := n.deployable(); err != nil {
		return err
	}
	if err := s.claimAutoAddresses(n); err != nil {
		return err
	}
	n.os, n.series, n.kernel, n.userData = defaultOS, chosen.series, chosen.kernel, f.get("user_data")
	if plain, err := base64.StdEncoding.DecodeString(n.userData); err == nil {
		n.userData = string(plain)
	}
	n.deployments++
	set := s.startScripts(n, installationScript, []string{"/tmp/install.log"})
	s.setStatus(n, Deploying)
	s.log(n, levelInfo, string(Deploying), "")
	s.begin(n, &job{
		hangs:     func(f Faults) bool { return f.DeployHangs },
		onSilence: FailedDeployment,
		end: func(server rack.Server, f Faults) {
			s.rack.Fill(server.Index)
			if f.DeployFails {
				s.failScripts(n, set, FailedDeployment, "Installation failed (refer to the installation log for more information).")
				return
			}
			set.end(passed, "curtin: Installation finished.\n")
			s.setStatus(n, Deployed)
			s.log(n, levelInfo, string(Deployed), "")
		},
	})
	return nil
}

// deployable does not look for an EFI partition, and neither does MAAS.
func (n *node) deployable() error {
	// The rack controller has IPv4 only.
	onNetwork := slices.ContainsFunc(n.nics, func(i *nic) bool {
		return slices.ContainsFunc(i.links, func(l link) bool { return l.mode == modeDHCP && l.subnet == nil || l.mode != modeLinkUp && l.is4() })
	})
	switch {
	case !onNetwork:
		return invalid("network", "Node must be configured to use a network")
	case n.bootDisk() == nil:
		return invalid("storage", "Specify a storage device to be able to deploy this node.")
	case !n.isMounted("/"):
		return invalid("storage", "Mount the root '/' filesystem to be able to deploy this node.")
	}
	return nil
}

func (s *Server) lockMachine(r *request) error {
	switch {
	case r.node.locked:
		return conflict("Machine is already locked")
	case !r.node.status.in(Deployed, Deploying):
		return conflict("Can't lock, node is not deployed or deploying")
	}
	r.node.locked = true
	return nil
}

func (s *Server) unlockMachine(r *request) error {
	if !r.node.locked {
		return conflict("Machine is not locked")
	}
	r.node.locked = false
	return nil
}

func (s *Server) markBroken(r *request) error {
	n := r.node
	if n.owner != r.who.name {
		return errForbidden
	}
	if n.status.releasable() {
		n.forgetDeployment()
		r.postCommit = func() error { return s.switchPower(n, false) }
	}
	n.errorText = r.get("comment")
	n.endScripts(aborted)
	s.setStatus(n, Broken)
	return nil
}

func (s *Server) markFixed(r *request) error {
	n := r.node
	if n.status != Broken {
		return conflict("Can't mark a non-broken node as 'Ready'.")
	}
	n.errorText = ""
	if n.previous == Deployed {
		s.setStatus(n, Deployed)
	} else {
		s.setStatus(n, Ready)
	}
	return nil
}
