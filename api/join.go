package api

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// NotJoined means that a deployed machine has not become a working node in time.
const NotJoined ErrorType = "NotJoined"

// DefaultJoinTimeout allows for the user data to install packages, and for a reboot.
const DefaultJoinTimeout = 30 * time.Minute

// Scheduler is a kind of cluster that a machine can join.
type Scheduler string

// The schedulers.
const (
	Nomad      Scheduler = "nomad"
	Kubernetes Scheduler = "kubernetes"
)

// Values lists the schedulers.
func (Scheduler) Values() []string { return []string{"nomad", "kubernetes"} }

// Join names the cluster that a machine's user data joins it to. It may be written
// as the system alone, or as true where the settings have only one cluster.
type Join struct {
	System     Scheduler `json:"system,omitempty" jsonschema:"nomad or kubernetes; needed if the settings have both."`
	Connection string    `json:"connection,omitempty" jsonschema:"The cluster's connection, if it is not the machine's and several have that system."`
	Timeout    Duration  `json:"timeout,omitempty" nonzero:"give a time such as 30m" jsonschema:"How long the deployed machine may take to join; 30m if not given."`
}

// SetShorthand takes true or a system.
func (j *Join) SetShorthand(text string) error {
	switch system := strings.ToLower(text); {
	case isYes(text):
	case slices.Contains(j.System.Values(), system):
		j.System = Scheduler(system)
	default:
		return fmt.Errorf("%q is not a cluster that a machine can join; write nomad, kubernetes or true", text)
	}
	return nil
}

// JoinedNode is the node that a machine has become.
type JoinedNode struct {
	System     Scheduler `json:"system"`
	Connection string    `json:"connection"`
	Name       string    `json:"name"`
	// ID is a Nomad client's.
	ID string `json:"id,omitempty"`
	// Proof is the MAC or hardware UUID that shows the node to be the machine.
	Proof string `json:"proof"`
}
