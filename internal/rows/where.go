package rows

import (
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// blankValue is how --where names an empty cell. An empty VALUE is how an unset shell variable arrives.
const blankValue = "(blank)"

// condition is one --where.
type condition struct {
	column  *column
	value   string
	negated bool
}

func (r *reader) addCondition(typed string) error {
	heading, value, _ := strings.Cut(typed, "=")
	heading, negated := strings.CutSuffix(heading, "!")
	if trim(heading) == "" || trim(value) == "" {
		return api.Errorf(api.InvalidInput, "--where takes HEADING=VALUE or HEADING!=VALUE; for an empty cell, the VALUE is %s", blankValue)
	}
	if c := r.oneNamed("--where", heading); c != nil {
		c.read, r.conditions = true, append(r.conditions, condition{c, value, negated})
	}
	return nil
}

// plainValue is how a cell is compared: without case or extra spaces, and with one spelling each for yes and no.
func plainValue(cell string) string {
	switch value := strings.ToLower(strings.Join(strings.Fields(trim(cell)), " ")); value {
	case "":
		return blankValue
	case "y", "true":
		return "yes"
	case "n", "false":
		return "no"
	default:
		return value
	}
}

func (c condition) isIn(row record) bool {
	return plainValue(row.text(c.column)) == plainValue(c.value)
}

// picks reports whether a row has, in each column, one of the values that are asked for, and none that is ruled out.
func (r *reader) picks(row record) bool {
	found := map[*column]bool{}
	for _, c := range r.conditions {
		switch is := c.isIn(row); {
		case c.negated && is:
			return false
		case !c.negated:
			found[c.column] = found[c.column] || is
		}
	}
	for _, is := range found {
		if !is {
			return false
		}
	}
	return true
}

// pick keeps the records that --where asks for.
func (r *reader) pick() error {
	if len(r.conditions) == 0 || len(r.records) == 0 {
		return nil
	}
	for _, c := range r.conditions {
		r.checkCondition(c)
	}
	all := len(r.records)
	if r.records = slices.DeleteFunc(r.records, func(row record) bool { return !r.picks(row) }); len(r.records) == 0 && len(r.faults) == 0 {
		r.fault(0, "has no row that meets every --where")
	}
	if len(r.records) < all {
		r.warn("--where leaves out %d of %d rows", all-len(r.records), all)
	}
	return r.stopAtFaults()
}

// checkCondition refuses a value that no row has, since a slip in it would pick the wrong rows, and cells that cannot be compared.
func (r *reader) checkCondition(c condition) {
	for _, row := range r.records {
		for _, in := range row.cells {
			switch {
			case in.column != c.column:
			case strings.Contains(in.text, undecoded):
				r.fault(row.line, "%s %s", c.column, notUTF8)
				return
			case formulaError.MatchString(in.text):
				r.fault(row.line, "%s %s", c.column, failedFormula)
				return
			case in.node != nil && in.text == "" && !isEmpty(in.node):
				r.fault(row.line, "%s holds more than a single value, so --where cannot compare it", c.column)
				return
			}
		}
	}
	if slices.ContainsFunc(r.records, c.isIn) {
		return
	}
	if values, _ := r.choices(c.column); values != nil {
		r.fault(0, "has no row with %q in %s; %s", c.value, c.column, text.Suggest(c.value, values))
	} else {
		r.fault(0, "has no row with %q in %s; correct that --where", c.value, c.column)
	}
}

var (
	ofState = regexp.MustCompile(`status|state|action|stage|phase|lifecycle|decision|disposition|outcome|batch|wave`)
	ticks   = []string{"yes", "no", "x", "✓", "✔", "1", "0", blankValue}
)

// choices lists a column's few values, with the number of rows of each. It returns none for a column that could hold passwords.
func (r *reader) choices(c *column) (values []string, rows map[string]int) {
	const few = 8
	showable := ofState.MatchString(fold(c.heading)) || decides(c.heading)
	rows, first := map[string]int{}, map[string]string{}
	for _, row := range r.records {
		value := strings.Join(strings.Fields(row.text(c)), " ")
		plain := plainValue(value)
		if _, seen := first[plain]; !seen {
			if value == "" {
				value = blankValue
			}
			first[plain], values = value, append(values, value)
		}
		if rows[first[plain]]++; len(values) > few || len(value) > 60 || !showable && !slices.Contains(ticks, plain) {
			return nil, nil
		}
	}
	return values, rows
}
