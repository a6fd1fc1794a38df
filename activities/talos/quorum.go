package talos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Member is an etcd member, and what a probe of it found.
type Member struct {
	// ID is in hex, as talosctl shows it.
	ID string `json:"id"`
	// Name is empty for a member that never started.
	Name      string   `json:"name,omitempty"`
	Addresses []string `json:"addresses"`
	Learner   bool     `json:"learner,omitempty"`

	// Healthy is true for a voter that took part in consensus just now. Otherwise Why says what was seen.
	Healthy bool   `json:"healthy,omitempty"`
	Why     string `json:"why,omitempty"`
	Leader  bool   `json:"leader,omitempty"`
	// MachineID is that of the machine whose etcd answered with this ID.
	MachineID string `json:"machine_id,omitempty"`

	// applied is the index of the last entry that it has applied.
	applied uint64
}

func (m Member) String() string { return cmp.Or(m.Name, "the unstarted member "+m.ID) }

// Etcd is the cluster's membership at one moment.
type Etcd struct {
	Members []Member `json:"members"`
	Alarms  []string `json:"alarms,omitempty"`
}

// Quorum is how many of n voters must agree.
func Quorum(n int) int { return n/2 + 1 }

func (e Etcd) count() (voters, healthy int) {
	for _, m := range e.Members {
		if !m.Learner {
			voters++
		}
		if !m.Learner && m.Healthy {
			healthy++
		}
	}
	return voters, healthy
}

func (e Etcd) without(ids ...string) Etcd {
	e.Members = slices.DeleteFunc(slices.Clone(e.Members), func(m Member) bool { return slices.Contains(ids, m.ID) })
	return e
}

// unhealthy describes the voters that are not healthy.
func (e Etcd) unhealthy() string {
	var found []string
	for _, m := range e.Members {
		if !m.Learner && !m.Healthy {
			found = append(found, fmt.Sprintf("%s (%s)", m, m.Why))
		}
	}
	return text.Few(found, 4)
}

// Sound says why etcd's membership must not be changed at all, if it must not.
func (e Etcd) Sound() error {
	if voters, healthy := e.count(); healthy < Quorum(voters) {
		return api.Errorf(api.QuorumLost, "etcd needs %d of its %s, but has %d; not healthy: %s", Quorum(voters), text.Count(voters, "voter"), healthy, e.unhealthy()).
			WithHint(recoverHint)
	}
	if len(e.Alarms) > 0 {
		return api.Errorf(api.EtcdAlarm, "etcd has raised an alarm: %s", strings.Join(e.Alarms, ", ")).
			WithHint("fix its cause, then clear it with `talosctl etcd alarm disarm`")
	}
	return nil
}

const recoverHint = "bring the members back, or restore etcd from a snapshot; no member can be removed without quorum"

// Remove judges the removal of members, one after another, and returns what
// would remain. Those that are not healthy voters are taken to go first, since
// each that does lowers the quorum at no cost.
func (e Etcd) Remove(ids ...string) (Etcd, error) {
	if err := e.Sound(); err != nil {
		return e, err
	}
	rest := e.without(ids...)
	voters, healthy := rest.count()
	if voters == 0 {
		return e, api.Errorf(api.LastControlPlane, "that would remove the last control plane, and the cluster's state with it").
			WithHint("to wipe the whole cluster, use `slipway cluster destroy`")
	}
	// In that order the margin only grows and then only shrinks, so if the end has quorum, every step has.
	if healthy < Quorum(voters) {
		return e, api.Errorf(api.QuorumAtRisk, "etcd would be left with %s, of which %d must be healthy and %d would be; not healthy: %s",
			text.Count(voters, "voter"), Quorum(voters), healthy, rest.unhealthy()).WithHint("repair those members, or remove them first")
	}
	return rest, nil
}

// NoToleranceWarning warns of a membership that tolerates no failure. It is "" for any other.
func (e Etcd) NoToleranceWarning() string {
	if voters, healthy := e.count(); healthy <= Quorum(voters) {
		return fmt.Sprintf("etcd is left with %s, %d healthy, and tolerates no failure", text.Count(voters, "voter"), healthy)
	}
	return ""
}

// MemberOf finds a machine's member: by the ID that its etcd gives, or else by
// name and peer address together. One of those alone proves nothing.
func (e Etcd) MemberOf(m Machine) (*Member, error) {
	if i := slices.IndexFunc(e.Members, func(member Member) bool { return member.MachineID != "" && member.MachineID == m.MachineID }); i >= 0 {
		return &e.Members[i], nil
	}
	var doubt error
	for i, member := range e.Members {
		named, placed := SameName(member.Name, m.Name()), overlap(member.Addresses, append([]string{m.Address}, m.Addresses...))
		switch {
		case named && placed && member.MachineID != "" && m.MachineID != "":
			doubt = api.Errorf(api.IdentityMismatch, "etcd member %s (%s) now runs on another installation than the %s that was meant", member, member.ID, m.Name()).
				WithHint("look at it with `talosctl etcd members`")
		case placed && (named || member.Name == ""):
			return &e.Members[i], nil
		case named || placed:
			doubt = api.Errorf(api.IdentityMismatch, "etcd member %s (%s) at %s may or may not be %s at %s", member, member.ID, strings.Join(member.Addresses, ", "), m.Name(), m.Address).
				WithHint("if that member is this machine and is down, remove it with `talosctl etcd remove-member %s` and run this again", member.ID)
		}
	}
	return nil, doubt
}

// Admit says why a machine must not join, as far as etcd knows, if it must not.
func (e Etcd) Admit(hostname, address string) error {
	for _, m := range e.Members {
		switch {
		case SameName(m.Name, hostname):
			return api.Errorf(api.NameTaken, "etcd already has a member named %s, which Talos would remove to make room for %s", m.Name, address).
				WithHint("choose another hostname, or first remove that node with `slipway cluster scale-down %s`", text.Shell(m.Name))
		case slices.Contains(m.Addresses, address):
			return api.Errorf(api.NameTaken, "etcd still lists %s at %s", m, address).WithHint("remove it with `slipway cluster scale-down %s`", address)
		}
	}
	return nil
}

// Grow says why etcd cannot take one more member now, if it cannot.
func (e Etcd) Grow() error {
	if err := e.Sound(); err != nil {
		return err
	}
	if unhealthy := e.unhealthy(); unhealthy != "" {
		return api.Errorf(api.QuorumAtRisk, "etcd takes no new member while a voter is not healthy: %s", unhealthy).WithHint("repair that member, or remove it first")
	}
	return nil
}

// SameName reports whether two names are one host's. A Node's name is the hostname or the FQDN, in lower case and with hyphens.
func SameName(a, b string) bool {
	a, b = Nodename(a), Nodename(b)
	return a != "" && b != "" && (a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(b, a+"."))
}

// Nodename is the name that Talos gives the Node of a host.
func Nodename(hostname string) string { return strings.ReplaceAll(strings.ToLower(hostname), "_", "-") }

// Spare says why a voter must not go down for a while, if it must not. It may be unhealthy itself.
func (e Etcd) Spare(id string, allowOutage bool) error {
	if err := e.Sound(); err != nil {
		return err
	}
	if unhealthy := e.without(id).unhealthy(); unhealthy != "" {
		return api.Errorf(api.QuorumAtRisk, "a control plane goes down only while every other etcd voter is healthy; not healthy: %s", unhealthy).
			WithHint("repair that member, or replace it with `slipway cluster replace`")
	}
	if i := slices.IndexFunc(e.Members, func(m Member) bool { return m.Learner && m.ID != id }); i >= 0 {
		return api.Errorf(api.QuorumAtRisk, "%s is still joining etcd", e.Members[i]).WithHint("wait for its promotion, or remove it")
	}
	if voters := e.Voters(); voters < 3 && !allowOutage {
		return api.Errorf(api.QuorumAtRisk, "etcd has %s, so it and Kubernetes's API stop while this one is down", text.Count(voters, "voter")).
			WithHint("grow it to three, or accept the outage with allow_etcd_outage")
	}
	return nil
}

// Voters counts them.
func (e Etcd) Voters() int {
	voters, _ := e.count()
	return voters
}
