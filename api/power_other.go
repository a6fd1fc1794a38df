package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// PowerValue is the value of a parameter that PowerParameters has no field for. Only a multiple choice has several items.
type PowerValue []PowerItem

// PowerItem is a secret, or else clear text. The plan refuses clear text in a parameter that MAAS calls secret.
type PowerItem struct {
	Clear  string
	Secret Secret
}

// String keeps out of formatted text a value that may be a secret.
func (i PowerItem) String() string { return i.Secret.String() }

// MarshalJSON writes a string or a secret.
func (i PowerItem) MarshalJSON() ([]byte, error) {
	if i.Secret.IsZero() {
		return json.Marshal(i.Clear)
	}
	return i.Secret.MarshalJSON()
}

// UnmarshalJSON reads a string, a number or a secret.
func (i *PowerItem) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, &i.Secret)
	}
	if json.Unmarshal(data, &i.Clear) != nil {
		i.Clear = string(data)
	}
	return nil
}

// MarshalJSON writes a single item without a list around it.
func (v PowerValue) MarshalJSON() ([]byte, error) {
	if len(v) == 1 {
		return v[0].MarshalJSON()
	}
	return json.Marshal(append([]PowerItem{}, v...))
}

// UnmarshalJSON reads an item or a list of them.
func (v *PowerValue) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*[]PowerItem)(v))
	}
	*v = make(PowerValue, 1)
	return (*v)[0].UnmarshalJSON(data)
}

// SetOther gives a value to a parameter in Other.
func (p *PowerParameters) SetOther(name string, value PowerValue) {
	if p.Other == nil {
		p.Other = map[string]PowerValue{}
	}
	p.Other[name] = value
}

// namedPower is PowerParameters without its own JSON methods.
type namedPower PowerParameters

// MarshalJSON writes the other parameters after the fields, in the same object.
func (p PowerParameters) MarshalJSON() ([]byte, error) {
	named, err := json.Marshal(namedPower(p))
	if err != nil || len(p.Other) == 0 {
		return named, err
	}
	other, err := json.Marshal(p.Other)
	if err != nil || string(named) == "{}" {
		return other, err
	}
	return slices.Concat(named[:len(named)-1], []byte(","), other[1:]), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (p *PowerParameters) UnmarshalJSON(data []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if HasPowerField(name, bytes.HasPrefix(members[name], []byte("{"))) {
			continue
		}
		var value PowerValue
		if err := value.UnmarshalJSON(members[name]); err != nil {
			return err
		}
		p.SetOther(name, value)
		delete(members, name)
	}
	named, err := json.Marshal(members)
	if err != nil {
		return err
	}
	return json.Unmarshal(named, (*namedPower)(p))
}
