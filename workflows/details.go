package workflows

import "github.com/slipway-dev/slipway/internal/text"

// lines collects the details of a step.
type lines []string

// add adds "label: value", unless the value is empty.
func (l *lines) add(label, value string) {
	if value != "" {
		*l = append(*l, label+": "+value)
	}
}

// addFew is add for a list that may be long.
func (l *lines) addFew(label string, names []string) { l.add(label, text.Few(names, 20)) }

// listing is the details of a step that has only one list to show.
func listing(label string, names []string) (details lines) {
	details.addFew(label, names)
	return details
}
