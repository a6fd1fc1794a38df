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
		s.acquire(r)
	}
	return s.readNode(r)
}

func (s *Server) acquire(r *request) {
	n := r.node
	s.logRequest(r, "User acquiring node")
	n.owner, n.agent, n.leased = r.who.name, r.get("agent_name"), true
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
		s.acquire(r)
	}
	if n.status != Allocated {
		return conflict("Can't deploy a machine that is in the '%s' state", n.status)
	}
	s.logRequest(r, "User starting deployment")
	r.postCommit = func() error {
		err := s.transact(n, func() error { return s.claimAutoAddresses(n) })
		if err != nil {
			s.setStatus(n, Allocated)
		}
		return err
	}
	return s.startDeployment(n, r.form)
}

func (s *Server) startDeployment(n *node, f form) error {
	chosen, err := s.chooseImage(f.get("distro_series"))
	if err != nil {
		return err
	}
	kernel, err := s.chooseKernel(chosen, f.get("hwe_kernel"), n.minKernel)
	if err != nil {
		return err
	}
	n.ephemeral, n.hwSync = f.flag("ephemeral_deploy"), f.flag("enable_hw_sync")
	if err := n.deployable(); err != nil {
		return err
	}
	// A deployment saves the machine's form, which fills in the power defaults.
	kind, params := n.readPower(form{}, problems{})
	if err := s.setPower(n, kind, params); err != nil {
		return err
	}
	n.os, n.series, n.kernel, n.userData = chosen.os, chosen.series, kernel, userDataOf(f)
	n.deployments++
	set := s.startScripts(n, installationScript, []*script{{name: installLog, kind: installationScript}}, nil)
	s.setStatus(n, Deploying)
	s.log(n, levelInfo, string(Deploying), "")

	// A workflow inside MAAS powers the machine on, so the caller never sees that fail.
	steps := []step{byMAAS(func() {
		if err := s.netboot(n); err != nil {
			s.fail(n, FailedDeployment, aborted, replyFor(err).body)
		}
	})}
	s.begin(n, FailedDeployment, append(steps, s.installation(n, set.results[0])...)...)
	return nil
}

func userDataOf(f form) string {
	if plain, err := base64.StdEncoding.DecodeString(f.get("user_data")); err == nil {
		return string(plain)
	}
	return f.get("user_data")
}

// installation is what a server does once it is switched on to be deployed.
func (s *Server) installation(n *node, log *scriptResult) []step {
	const stage = "'curtin' running cmd-install"
	start := reported(func() {
		s.notePXEBoot(n, "installation")
		if !n.ephemeral {
			s.log(n, levelDebug, "Node installation", stage)
			s.setResult(n, log, running, "")
		}
	})
	install := func(server rack.Server, f Faults) {
		if !n.ephemeral {
			s.rack.Fill(server.Index)
		}
		switch {
		case f.DeployFails:
			s.log(n, levelError, "Node installation failure", stage)
			s.setResult(n, log, failed, "curtin: Installation failed\n")
			s.fail(n, FailedDeployment, failed, "Installation failed (refer to the installation log for more information).")
			return
		case n.ephemeral:
		case n.os == custom:
			s.setResult(n, log, passed, "curtin: Installation finished.\n")
			s.notePXEBoot(n, "installation")
		default:
			s.setResult(n, log, passed, "curtin: Installation finished.\n")
			s.log(n, levelInfo, "Rebooting", "")
		}
		s.log(n, levelInfo, "Image Deployed", "deployed "+n.os+"/"+n.series+"/"+n.architecture)
		s.setStatus(n, Deployed)
		s.log(n, levelInfo, string(Deployed), "")
		if s.onInstall != nil {
			s.onInstall(server.Index, s.snapshot(n))
		}
	}
	return []step{start, {run: install, hangs: func(f Faults) bool { return f.DeployHangs }}}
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
	case n.ephemeral:
	case n.bootDisk() == nil:
		return invalid("storage", "Specify a storage device to be able to deploy this node.")
	case !n.isMounted("/"):
		return invalid("storage", "Mount the root '/' filesystem to be able to deploy this node.")
	}
	return nil
}
