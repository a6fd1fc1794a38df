package zos

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// deployment is a deployment on the wire. It holds secrets, so it never leaves an activity.
type deployment struct {
	Version     uint32      `json:"version"`
	TwinID      uint32      `json:"twin_id"`
	ContractID  uint64      `json:"contract_id"`
	Metadata    string      `json:"metadata"`
	Description string      `json:"description"`
	Expiration  int64       `json:"expiration"`
	Requirement requirement `json:"signature_requirement"`
	Workloads   []workload  `json:"workloads"`

	// received has the fields that slipway does not know.
	received value
}

type requirement struct {
	Requests []struct {
		TwinID   uint32 `json:"twin_id"`
		Required bool   `json:"required"`
		Weight   uint64 `json:"weight"`
	} `json:"requests"`
	WeightRequired uint64      `json:"weight_required"`
	Signatures     []signature `json:"signatures"`
	Style          string      `json:"signature_style"`
}

type signature struct {
	TwinID uint32 `json:"twin_id"`
	Hex    string `json:"signature"`
	Type   string `json:"signature_type"`
}

// workload is a workload, and with its result an entry of the node's log.
type workload struct {
	Version     uint32 `json:"version"`
	Name        string `json:"name"`
	Type        string `json:"type"`
	Data        value  `json:"data"`
	Metadata    string `json:"metadata"`
	Description string `json:"description"`
	Result      result `json:"result"`

	received value
}

type result struct {
	Created int64  `json:"created"`
	State   state  `json:"state"`
	Message string `json:"message"`
	Data    value  `json:"data"`
}

type state string

const (
	stateInit state = "init"
	stateOK   state = "ok"
	// stateUnchanged is a refusal, not a no-op.
	stateUnchanged state = "unchanged"
	stateError     state = "error"
	stateDeleted   state = "deleted"
	statePaused    state = "paused"
)

func (d *deployment) UnmarshalJSON(data []byte) error {
	type fields deployment
	err := json.Unmarshal(data, (*fields)(d))
	d.received = slices.Clone(data)
	return err
}

func (d deployment) MarshalJSON() ([]byte, error) {
	type fields deployment
	return withUnknown(fields(d), d.received)
}

func (w *workload) UnmarshalJSON(data []byte) error {
	type fields workload
	err := json.Unmarshal(data, (*fields)(w))
	w.received = slices.Clone(data)
	return err
}

func (w workload) MarshalJSON() ([]byte, error) {
	type fields workload
	return withUnknown(fields(w), w.received)
}

// withUnknown encodes a struct, and adds the fields that it was received with but does not have.
func withUnknown[T any](known T, received value) ([]byte, error) {
	data, err := json.Marshal(known)
	members := value(data).members()
	for _, m := range received.members() {
		if value(data).at(m.key) == nil {
			members = append(members, m)
		}
	}
	return object(members), err
}

// sortWorkloads gives a document one order. A node lists workloads at random, and their order is hashed.
func (d *deployment) sortWorkloads() {
	slices.SortFunc(d.Workloads, func(a, b workload) int { return cmp.Compare(a.Name, b.Name) })
}

func (d *deployment) find(name string) *workload {
	if i := slices.IndexFunc(d.Workloads, func(w workload) bool { return w.Name == name }); i >= 0 {
		return &d.Workloads[i]
	}
	return nil
}

func (w workload) size() uint64 { return w.Data.at("size").number() }

func (w workload) isVM() bool { return strings.HasPrefix(w.Type, "zmachine") }

func (w workload) isNetwork() bool { return strings.HasPrefix(w.Type, "network") }

// mounts lists the workloads that a VM mounts.
func (w workload) mounts() (names []string) {
	for _, mount := range w.Data.at("mounts").items() {
		names = append(names, mount.at("name").text())
	}
	return names
}

// needs lists the workloads that this one relies on, by name.
func (w workload) needs() []string {
	return slices.Concat(w.mounts(), w.networks(), []string{w.Data.at("network.public_ip").text(), w.Data.at("zmachine").text()})
}

// networks lists the networks that a VM or a gateway is on. They may be in another deployment.
func (w workload) networks() []string {
	names := []string{w.Data.at("network").text()}
	for _, nic := range w.Data.at("network.interfaces").items() {
		names = append(names, nic.at("network").text())
	}
	return names
}

// failedContractCheck reports whether an entry is one of those that a node writes when it drops a whole job.
func (w workload) failedContractCheck() bool {
	return w.Result.State == stateError && slices.ContainsFunc([]string{
		"contract hash does not match", "failed to get deployment contract", "invalid node address in contract",
		"invalid contract type", "failed to check node rent state", "failed to connect to chain",
	}, func(words string) bool { return strings.Contains(w.Result.Message, words) })
}

func (w workload) removedByUpdate() bool {
	return w.Result.State == stateDeleted && strings.Contains(w.Result.Message, "by an update")
}
