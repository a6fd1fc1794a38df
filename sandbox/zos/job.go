package zos

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

type verb int

const (
	remove verb = iota
	install
	add
	change
)

type operation struct {
	verb     verb
	workload Workload
}

type job struct {
	document   Deployment
	operations []operation
}

var typeOrder = []string{"zmount", "volume", "qsfs", "network", "ipv4", "ip", "zmachine", "zlogs"}

func rank(w Workload) int {
	if i := slices.Index(typeOrder, w.Type); i >= 0 {
		return i
	}
	return len(typeOrder)
}

func inTypeOrder(workloads []Workload) []Workload {
	slices.SortStableFunc(workloads, func(a, b Workload) int { return cmp.Compare(rank(a), rank(b)) })
	return workloads
}

// place puts removals first, in reverse type order.
func (o operation) place() int {
	if o.verb == remove {
		return -1 - rank(o.workload)
	}
	return rank(o.workload)
}

// runNext runs the job at the head of the queue. Only now is the contract read, and nothing is ever rolled back.
func (n *Node) runNext() {
	if len(n.queue) == 0 {
		return
	}
	j := n.queue[0]
	n.queue = n.queue[1:]
	s := n.deployments[j.document.ContractID]
	if s == nil {
		return
	}
	if n.chain.hashOf(j.document.ContractID) != hex.EncodeToString(j.document.hash(n.legacy)) {
		for _, w := range s.live() {
			s.write(w, "error", "contract hash does not match deployment hash")
		}
		return
	}
	slices.SortStableFunc(j.operations, func(a, b operation) int { return cmp.Compare(a.place(), b.place()) })
	for _, o := range j.operations {
		w := o.workload
		if o.verb == add && strings.HasPrefix(w.Type, "network") && n.nameTaken(j.document, w.Name) {
			continue
		}
		if o.verb == add {
			s.write(w, "init", "")
		}
		failure, fails := n.failures[w.Name]
		delete(n.failures, w.Name)
		switch {
		case fails && o.verb == change && (w.Type == "zmount" || w.Type == "zdb"):
			s.write(w, "unchanged", failure)
		case fails:
			s.write(w, "error", failure)
		case o.verb == remove:
			s.write(w, "deleted", "deleted by an update")
		case o.verb == change:
			n.change(s, w)
		default:
			s.write(w, "ok", "")
		}
	}
}

func (n *Node) change(s *stored, w Workload) {
	old, _ := s.find(w.Name)
	was, now := old.facts(), w.facts()
	sameZDB := was.Mode == now.Mode && was.Password == now.Password && was.Public == now.Public
	switch {
	case was.Size == now.Size && (w.Type == "zmount" || w.Type == "zdb" && sameZDB):
		if w.Result = old.Result; !n.legacy {
			s.log = append(s.log, w)
		}
	case w.Type == "zmount" && now.Size < was.Size:
		s.write(w, "unchanged", "not safe to shrink a disk")
	case w.Type == "zmount" && s.mounted(w.Name):
		s.write(w, "unchanged", "disk is mounted, please delete the VM first")
	case w.Type == "zdb" && was.Mode != now.Mode:
		s.write(w, "unchanged", "cannot change namespace mode")
	case w.Type == "zdb" && now.Size < was.Size:
		s.write(w, "unchanged", "cannot shrink zdb namespace")
	case w.Type == "volume" && now.Size < s.provisioned(w.Name):
		s.write(w, "error", fmt.Sprintf("cannot shrink volume to be less than provisioned space. old: %d, requested: %d", s.provisioned(w.Name), now.Size))
	default:
		s.write(w, "ok", "")
	}
}

// mounted does not look at light VMs, and neither does a node.
func (s *stored) mounted(disk string) bool {
	for _, w := range s.live() {
		for _, mount := range w.facts().Mounts {
			if w.Type == "zmachine" && mount.Name == disk && (w.Result.State == "ok" || w.Result.State == "paused") {
				return true
			}
		}
	}
	return false
}

// provisioned is a volume's real size, which a refused shrink does not change.
func (s *stored) provisioned(name string) (size uint64) {
	for _, entry := range s.log {
		if entry.Name == name && entry.Result.State == "ok" {
			size = entry.Size()
		}
	}
	return size
}
