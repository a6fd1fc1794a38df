package topology

import "github.com/slipway-dev/slipway/internal/identity"

// Candidate is a node that a machine may have become.
type Candidate struct {
	Node *Node
	// Ready is the scheduler's own word, and State says what the node is instead.
	Ready bool
	State string
	// OutOfService is true for a node that is cordoned or ineligible.
	OutOfService bool
}

// Joined is the working node that a machine has become. Its Name is empty if there is none.
type Joined struct {
	Name         string `json:"name,omitempty"`
	ID           string `json:"id,omitempty"`
	Proof        string `json:"proof,omitempty"`
	OutOfService bool   `json:"out_of_service,omitempty"`
}

// FindJoined returns the one ready node that a MAC or the hardware UUID proves to be the machine, or else says what is missing.
// An address proves nothing here: the machine has just been given its own, which a node that is gone may have had.
func FindJoined(machine identity.Marks, candidates []Candidate) (joined Joined, missing string) {
	machine.Addresses = nil
	missing = "no node has its MAC or hardware UUID yet"
	for _, c := range candidates {
		switch match := c.Node.Compare(machine); {
		case match.Proof == "":
			if match.Doubt != "" && c.Ready {
				missing = "node " + c.Node.Name + " " + match.Doubt
			}
		case !c.Ready:
			missing = "node " + c.Node.Name + " is " + c.State
		case joined.Name != "":
			return Joined{}, "both " + joined.Name + " and " + c.Node.Name + " are ready with its " + match.Proof
		default:
			joined = Joined{Name: c.Node.Name, ID: c.Node.ID, Proof: match.Proof, OutOfService: c.OutOfService}
		}
	}
	if joined.Name != "" {
		return joined, ""
	}
	return joined, missing
}
