package zos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

// Node is a ZOS node's provision engine. It is safe for concurrent use.
type Node struct {
	chain *chain
	id    uint32
	// legacy is a node before v3.10.0, which logs nothing for an update that needs no action.
	legacy bool
	phase  time.Duration

	mu          sync.Mutex
	version     string
	deployments map[uint64]*stored
	queue       []job
	held        bool
	closed      bool
	failures    map[string]string
	refusal     string
}

// stored is a deployment's header as last accepted, and its log.
type stored struct {
	header Deployment
	log    []Workload
}

var errNotFound = errors.New("deployment not found")

// live gives each workload's latest entry that is not a refusal, unless it is deleted.
func (s *stored) live() []Workload {
	latest := map[string]Workload{}
	for _, entry := range s.log {
		switch entry.Result.State {
		case "unchanged":
		case "deleted":
			delete(latest, entry.Name)
		default:
			latest[entry.Name] = entry
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b Workload) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *stored) find(name string) (Workload, bool) {
	for _, w := range s.live() {
		if w.Name == name {
			return w, true
		}
	}
	return Workload{}, false
}

func (s *stored) write(w Workload, state, message string) {
	w.Result = Result{Created: time.Now().Unix(), State: state, Message: message}
	s.log = append(s.log, w)
}

func (n *Node) lock() (unlock func()) {
	n.mu.Lock()
	return n.mu.Unlock
}

// Get answers zos.deployment.get. A real node lists workloads in random order.
func (n *Node) Get(contract uint64) (Deployment, error) {
	defer n.lock()()
	s := n.deployments[contract]
	if s == nil {
		return Deployment{}, errNotFound
	}
	d := s.header
	d.Workloads = s.live()
	rand.Shuffle(len(d.Workloads), func(i, j int) { d.Workloads[i], d.Workloads[j] = d.Workloads[j], d.Workloads[i] })
	return d, nil
}

// Changes answers zos.deployment.changes.
func (n *Node) Changes(contract uint64) ([]Workload, error) {
	defer n.lock()()
	if s := n.deployments[contract]; s != nil {
		return slices.Clone(s.log), nil
	}
	return nil, errNotFound
}

func (n *Node) list(twin uint32) (all []Deployment) {
	defer n.lock()()
	for _, s := range n.deployments {
		d := s.header
		if d.Workloads = s.live(); d.TwinID == twin && slices.ContainsFunc(d.Workloads, func(w Workload) bool { return w.Result.State != "error" }) {
			all = append(all, d)
		}
	}
	return all
}

func (n *Node) check(sender uint32, d Deployment) error {
	if err := d.validate(n.legacy); err != nil {
		return err
	}
	if d.TwinID != sender {
		return fmt.Errorf("twin id mismatch (deployment: %d, message: %d)", d.TwinID, sender)
	}
	if n.refusal != "" {
		return errors.New(n.refusal)
	}
	return d.verify(n.legacy, n.chain.keyOf)
}

func (n *Node) deploy(sender uint32, d Deployment) error {
	defer n.lock()()
	switch err := n.check(sender, d); {
	case err != nil:
		return err
	case d.Version != 0:
		return errors.New("expected version to be 0 on deployment creation: invalid version")
	case n.deployments[d.ContractID] != nil:
		return errors.New("exists")
	}
	s, first := &stored{}, job{document: d}
	for _, w := range d.Workloads {
		s.write(w, "init", "")
		first.operations = append(first.operations, operation{install, w})
	}
	n.deployments[d.ContractID] = s
	n.accept(s, first)
	return nil
}

// update plans from names and version numbers only, against what get shows at this moment.
func (n *Node) update(sender uint32, d Deployment) error {
	defer n.lock()()
	invalid := func(format string, args ...any) error {
		return fmt.Errorf(format+": upgrade validation error", args...)
	}
	s := n.deployments[d.ContractID]
	switch err := n.check(sender, d); {
	case err != nil:
		return err
	case len(n.deployments) == 0:
		return errors.New("twin not found: deployment does not exist")
	case s == nil || s.header.TwinID != sender:
		return errors.New("deployment not found: deployment does not exist")
	case d.Version != s.header.Version+1:
		return invalid("expecting deployment version %d, got %d", s.header.Version+1, d.Version)
	}
	next := job{document: d}
	for _, w := range d.Workloads {
		switch old, known := s.find(w.Name); {
		case !known && w.Version != d.Version:
			return invalid("invalid version number for workload '%s' expected '%d'", w.Name, d.Version)
		case !known:
			next.operations = append(next.operations, operation{add, w})
		case old.Type != w.Type:
			return invalid("cannot change workload type '%s'", w.Name)
		case w.Version != d.Version:
		case !slices.Contains([]string{"zmount", "zdb", "volume", "network", "network-light", "qsfs"}, w.Type):
			return invalid("workload '%s' does not support upgrade", w.Type)
		default:
			next.operations = append(next.operations, operation{change, w})
		}
	}
	for _, old := range s.live() {
		if !slices.ContainsFunc(d.Workloads, func(w Workload) bool { return w.Name == old.Name }) {
			next.operations = append(next.operations, operation{remove, old})
		}
	}
	n.accept(s, next)
	return nil
}

// accept stores the header at once. The work is only queued.
func (n *Node) accept(s *stored, j job) {
	s.header = j.document
	s.header.Workloads, s.header.Expiration = nil, 0
	n.queue = append(n.queue, j)
	time.AfterFunc(n.phase, func() {
		defer n.lock()()
		if !n.held && !n.closed {
			n.runNext()
		}
	})
}

// Hold has another tenant's job occupy the queue.
func (n *Node) Hold() {
	defer n.lock()()
	n.held = true
}

// Release frees the queue, and runs all that is in it.
func (n *Node) Release() {
	defer n.lock()()
	for n.held = false; len(n.queue) > 0; {
		n.runNext()
	}
}

// Queued counts the jobs that have yet to run.
func (n *Node) Queued() int {
	defer n.lock()()
	return len(n.queue)
}

// Reboot empties the queue, forgets deployments with nothing that runs, and starts the rest again.
func (n *Node) Reboot() {
	defer n.lock()()
	n.queue, n.held = nil, false
	for contract, s := range n.deployments {
		running := slices.DeleteFunc(s.live(), func(w Workload) bool { return w.Result.State != "ok" && w.Result.State != "paused" })
		if len(running) == 0 {
			delete(n.deployments, contract)
		}
		for _, w := range inTypeOrder(running) {
			s.write(w, "ok", "")
		}
	}
}

func (n *Node) pause(contract uint64, paused bool) {
	defer n.lock()()
	s := n.deployments[contract]
	workloads, state, message := inTypeOrder(s.live()), "ok", ""
	if paused {
		state, message = "paused", "paused"
		slices.Reverse(workloads)
	}
	for _, w := range workloads {
		s.write(w, state, message)
	}
}

// GiveUp deletes a workload, as a node does with a VM that keeps crashing.
func (n *Node) GiveUp(contract uint64, name, reason string) {
	defer n.lock()()
	if w, ok := n.deployments[contract].find(name); ok {
		n.deployments[contract].write(w, "deleted", "workload decommissioned by system, reason: "+reason)
	}
}

// FailNext makes the next operation on a workload fail with a message.
func (n *Node) FailNext(name, message string) {
	defer n.lock()()
	n.failures[name] = message
}

// Refuse has deploys and updates refused with a text, as when the twin's identity check fails. "" ends that.
func (n *Node) Refuse(text string) {
	defer n.lock()()
	n.refusal = text
}

// SetVersion changes what the node says its version is, but not how it behaves.
func (n *Node) SetVersion(version string) {
	defer n.lock()()
	n.version = version
}

// nameTaken reports whether another deployment of the twin has a network of that name.
func (n *Node) nameTaken(d Deployment, name string) bool {
	for contract, s := range n.deployments {
		if w, ok := s.find(name); ok && contract != d.ContractID && s.header.TwinID == d.TwinID && strings.HasPrefix(w.Type, "network") {
			return true
		}
	}
	return false
}
