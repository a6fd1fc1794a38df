package runs

import (
	"maps"
	"slices"
)

// claim is a hold on some locks. It is live while its holder is open, so a holder that closes need not write.
type claim struct {
	// Token tells the claim from any other, so that a late write cannot drop a newer one.
	Token string `json:"token"`
	// ID and Run name the holder. A reservation has no Run, but the Window that is to start it.
	ID     string   `json:"id"`
	Run    string   `json:"run,omitempty"`
	Window string   `json:"window,omitempty"`
	Locks  []string `json:"locks"`
}

func (c *claim) sameHolder(other *claim) bool {
	return c.ID == other.ID && (c.Run == other.Run || c.Run == "" || other.Run == "")
}

// change is one write to the table. Every reader must apply it alike, so its meaning is fixed once released.
type change struct {
	// Drop lists tokens, and comes first.
	Drop []string `json:"drop,omitempty"`
	// Add is tried in order. A claim gets all its locks or, if another holder has one, none.
	Add []*claim `json:"add,omitempty"`
}

// table says which claim has each lock.
type table map[string]*claim

func (t table) apply(c change) {
	if len(c.Drop) > 0 {
		maps.DeleteFunc(t, func(_ string, has *claim) bool { return slices.Contains(c.Drop, has.Token) })
	}
	for _, added := range c.Add {
		if added == nil || slices.ContainsFunc(added.Locks, func(id string) bool { return t.rival(id, added) != nil }) {
			continue
		}
		for _, id := range added.Locks {
			t[id] = added
		}
	}
}

// rival returns the claim on a lock, live or not, unless it is of the same holder.
func (t table) rival(id string, own *claim) *claim {
	if has := t[id]; has != nil && !has.sameHolder(own) {
		return has
	}
	return nil
}

func (t table) grants(c *claim) bool {
	return !slices.ContainsFunc(c.Locks, func(id string) bool { return t[id] == nil || t[id].Token != c.Token })
}

// whole returns the change that makes this table of an empty one.
func (t table) whole() (whole change) {
	byToken := map[string]*claim{}
	for _, id := range slices.Sorted(maps.Keys(t)) {
		has := t[id]
		kept := byToken[has.Token]
		if kept == nil {
			kept = &claim{Token: has.Token, ID: has.ID, Run: has.Run, Window: has.Window}
			byToken[has.Token], whole.Add = kept, append(whole.Add, kept)
		}
		kept.Locks = append(kept.Locks, id)
	}
	return whole
}
