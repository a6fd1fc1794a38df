package budget

import "cmp"

// Turn is a node's place in a roll. The nodes go in the order of Compare, and only those of one Group side by side.
type Turn struct {
	Rank  int    `json:"rank"`
	Group string `json:"group"`
	// Limit is the most that may go side by side.
	Limit int `json:"limit"`
}

// TurnOf puts nodes that are out already first, since the others may be waiting for them. Control planes follow singly, as Talos
// wants, and etcd's leader last of them, so that it is elected once. Workers go a failure domain at a time.
func TurnOf(cluster string, n Node, leader bool, limit int) Turn {
	turn := Turn{Rank: 3, Group: cluster + "/" + n.Domain, Limit: limit}
	if n.ControlPlane {
		turn = Turn{Rank: 1, Group: cluster + "//" + n.ID, Limit: 1}
	}
	switch {
	case n.Down || n.Closed:
		turn.Rank = 0
	case leader:
		turn.Rank = 2
	}
	return turn
}

// Compare orders turns.
func Compare(a, b Turn) int {
	return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Group, b.Group))
}
