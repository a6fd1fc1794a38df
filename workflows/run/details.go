package run

import "github.com/slipway-dev/slipway/internal/text"

// Details collects those of a step.
type Details []string

// Add adds "label: value", unless the value is empty.
func (d *Details) Add(label, value string) {
	if value != "" {
		*d = append(*d, label+": "+value)
	}
}

// AddFew is Add for a list that may be long.
func (d *Details) AddFew(label string, names []string) { d.Add(label, text.Few(names, 20)) }

// Listing is the details of a step that has only one list to show.
func Listing(label string, names []string) (details Details) {
	details.AddFew(label, names)
	return details
}
