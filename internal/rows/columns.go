package rows

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// column is a column of a table, or a key of the rows of YAML or JSON.
type column struct {
	heading string
	// letter is a table's other name for it, such as "column C".
	letter string
	// name is what flags call it: the heading, or the letter if the heading is blank or not its own.
	name    string
	meaning meaning
	// given is the FIELD that --column gave it.
	given string
	// ignored says that nothing in it is an instruction, by --ignore-column or because slipway wrote it.
	ignored bool
	// read says that it fills a field or a ${name}, or that --where looks at it.
	read bool
	// filled and commas say whether any of its cells has content, and a comma.
	filled, commas bool
	// overruled says that a flag sets another value than one of its cells.
	overruled bool
}

func (c *column) String() string {
	if c.name == c.letter {
		return strings.TrimSuffix(c.letter+" ("+strconv.Quote(text.Clip(c.heading, 40))+")", ` ("")`)
	}
	return "column " + strconv.Quote(text.Clip(c.name, 40))
}

// plainHeading puts a heading on one line.
func plainHeading(heading string) string { return strings.Join(strings.Fields(trim(heading)), " ") }

func (r *reader) addColumn(heading, letter string) *column {
	heading = plainHeading(heading)
	c := &column{heading: heading, letter: letter, name: heading, meaning: r.vocabulary.meaningOf(heading)}
	for _, other := range r.columns {
		if letter != "" && strings.EqualFold(other.heading, heading) {
			other.name, c.name = other.letter, letter
		}
	}
	if heading == "" {
		c.name = letter
	}
	r.columns = append(r.columns, c)
	return c
}

// named returns the columns that a flag's HEADING means: those that are spelt so, or else those that are but for punctuation.
func (r *reader) named(flag, heading string) (found []*column) {
	heading = plainHeading(heading)
	for _, matches := range []func(*column) bool{
		func(c *column) bool { return heading != "" && strings.EqualFold(c.heading, heading) },
		func(c *column) bool { return fold(heading) != "" && fold(c.heading) == fold(heading) },
		func(c *column) bool { return heading != "" && strings.EqualFold(c.letter, heading) },
	} {
		if found = slices.DeleteFunc(slices.Clone(r.columns), func(c *column) bool { return !matches(c) }); len(found) > 0 {
			return found
		}
	}
	r.fault(0, "has no column %q for %s; %s", heading, flag, r.suggestHeading(heading))
	return nil
}

// oneNamed is named for a flag that takes one column. It returns nil after a fault.
func (r *reader) oneNamed(flag, heading string) *column {
	switch found := r.named(flag, heading); {
	case len(found) == 0:
	case len(found) == 1:
		return found[0]
	default:
		r.fault(0, "has several columns %q; in %s, write %q or %q in place of the heading", heading, flag, found[0].name, found[1].name)
	}
	return nil
}

func (r *reader) suggestHeading(heading string) string {
	var names []string
	for _, c := range r.columns[:min(len(r.columns), 200)] {
		if c.heading != "" {
			names = append(names, c.heading)
		}
	}
	if strings.Contains(strings.Join(names, ""), undecoded) {
		return text.Suggest(heading, names) + " (not all headings are UTF-8; " + nameEncoding + ")"
	}
	return text.Suggest(heading, names)
}

// applyOptions tells the columns what the flags say of them.
func (r *reader) applyOptions() error {
	for _, heading := range r.Ignore {
		for _, c := range r.named("--ignore-column", heading) {
			c.ignored, c.meaning = true, meaning{}
		}
	}
	for _, typed := range r.Columns {
		field, heading, paired := strings.Cut(typed, "=")
		if field = strings.TrimSpace(field); !paired || field == "" || strings.TrimSpace(heading) == "" {
			return api.Errorf(api.InvalidInput, "--column takes FIELD=HEADING, such as --column '%s=Asset name'", r.vocabulary.key)
		}
		m := r.vocabulary.meaningOf(field)
		if !r.vocabulary.has(m.path) && !slices.Contains(r.vocabulary.keySources, m.path) && !slices.ContainsFunc(r.templates, sameName(field)) {
			var fields []string
			for _, path := range r.vocabulary.paths {
				fields = append(fields, shortName(path))
			}
			return api.Errorf(api.InvalidInput, "--column takes FIELD=HEADING, and %q is no field; %s", field, text.Suggest(field, fields))
		}
		switch c := r.oneNamed("--column", heading); {
		case c == nil:
		case c.ignored || c.given != "":
			r.fault(0, "%s is named by --column and by another flag; keep one, and use ${%s} in --defaults to fill more fields from it", c, c.heading)
		default:
			c.given, c.meaning = field, meaning{m.path, givenRank}
		}
	}
	for _, typed := range r.Where {
		if err := r.addCondition(typed); err != nil {
			return err
		}
	}
	return r.stopAtFaults()
}

// givenRank puts --column above every heading.
const givenRank = -1

func sameName(name string) func(string) bool {
	return func(other string) bool { return fold(name) != "" && fold(name) == fold(other) }
}

func (r *reader) stopAtFaults() error {
	if len(r.faults) > 0 {
		return r.fileError()
	}
	return nil
}

// binding is what a row's columns are used for. The rows of a table share one; those of YAML and JSON need not.
type binding struct {
	// key names the machine. It may be nil.
	key   *column
	paths map[*column]string
	// templates maps the name in a ${name} to its column.
	templates map[string]*column
}

// bind gives each field the column with the best heading for it.
func (r *reader) bind(columns []*column, line int) *binding {
	b := &binding{paths: map[*column]string{}, templates: map[string]*column{}}
	take := func(meant, path string) *column {
		var best, tied *column
		for _, c := range columns {
			switch {
			case c.meaning.path != meant || b.paths[c] != "":
			case best == nil || c.meaning.rank < best.meaning.rank:
				best, tied = c, nil
			case c.meaning.rank == best.meaning.rank && tied == nil:
				tied = c
			}
		}
		switch {
		case best == nil:
			return nil
		case tied == best:
			r.fault(line, "%s is given twice; keep one", best.heading)
		case tied != nil && path != expectMAC: // any of a machine's MACs will do for a check
			r.fault(line, "%s and %s both mean %s; choose with %s or %s, or pass %s",
				best, tied, shortName(path), columnFlag(path, best), columnFlag(path, tied), ignoreFlag(tied))
		}
		_, special := onlyFor[path]
		b.paths[best], best.read = path, best.read || !special
		return best
	}
	for _, meant := range r.vocabulary.keySources {
		if b.key == nil {
			b.key = take(meant, r.vocabulary.key)
		}
	}
	taken := map[string]bool{r.vocabulary.key: true}
	for _, c := range columns {
		if path := c.meaning.path; !taken[path] && r.vocabulary.has(path) && len(r.faults) == 0 {
			taken[path] = true
			take(path, path)
		}
	}
	r.bindTemplates(b, columns)
	return b
}

// checkColumns refuses the headings that were probably meant for a field, but are not known.
func (r *reader) checkColumns() error {
	if len(r.records)+len(r.problems) == 0 {
		return r.fail(0, "lists no machines")
	}
	r.recognizeReport()
	r.recognizeListing()
	r.checkTemplates()
	for _, c := range r.columns {
		if c.ignored || c.read || c.meaning.path != "" || describes(c.heading) || decides(c.heading) {
			continue
		}
		if path := r.vocabulary.withoutRemark(c.heading); path != "" {
			if c.filled && !r.hasColumnFor(path) {
				r.fault(0, "%s may or may not be %s, because of its remark; pass %s or %s", c, shortName(path), columnFlag(path, c), ignoreFlag(c))
			}
		} else if field := r.vocabulary.nearMiss(c.heading); field != "" {
			r.fault(0, "%s is not known; did you mean %q? Then pass %s, or else %s", c, field, columnFlag(field, c), ignoreFlag(c))
		}
	}
	return r.stopAtFaults()
}

func (r *reader) hasColumnFor(path string) bool {
	return slices.ContainsFunc(r.columns, func(c *column) bool { return c.meaning.path == path })
}

// unread lists the columns that neither the rows nor the flags have a use for.
func (r *reader) unread() []*column {
	return slices.DeleteFunc(slices.Clone(r.columns), func(c *column) bool { return c.read || c.ignored || c.heading == "" && !c.filled })
}

func (r *reader) warnOfUnread() {
	var names []string
	for _, c := range r.unread() {
		names = append(names, fmt.Sprintf("%q", text.Clip(c.name, 40)))
	}
	if len(names) > 0 {
		r.warn("ignoring %s: %s", strings.TrimPrefix(text.Count(len(names), "column"), "1 "), text.Few(names, 20))
	}
}

// askForMissing makes one fault of the required fields that no row has, with the flags that may give them their columns.
func (r *reader) askForMissing() error {
	lacking := map[string]int{}
	for _, p := range r.problems {
		if strings.HasPrefix(p.Message, "is required") {
			lacking[p.Field]++
		}
	}
	var fields, flags, others []string
	for _, path := range []string{r.vocabulary.key, "pxe_mac_address", power + "power_address"} {
		required := lacking[path] > 0 && lacking[path] >= len(r.records)
		// IPMI needs no MAC, but one that the list seems to have is not passed over.
		wanted := required || path == "pxe_mac_address" && len(r.list.Enroll) > 0 &&
			!slices.ContainsFunc(r.list.Enroll, func(row api.EnrollInput) bool { return row.PXEMACAddress != "" })
		if !wanted || slices.ContainsFunc(r.columns, func(c *column) bool { return r.records[0].binding.paths[c] == path }) {
			continue
		}
		alike := slices.DeleteFunc(r.unread(), func(c *column) bool { return r.vocabulary.resembles(c.heading, r.records[0].text(c)) != path })
		if !required && len(alike) == 0 {
			continue
		}
		if fields = append(fields, shortName(path)); len(alike) == 0 {
			flags = append(flags, "--column "+shortName(path)+"=HEADING")
			continue
		}
		flags = append(flags, columnFlag(path, alike[0]))
		for _, c := range alike[1:] {
			others = append(others, strconv.Quote(c.name))
		}
	}
	switch {
	case len(others) > 0:
		r.fault(0, "has no column for %s; if this is right, and not %s, pass %s", strings.Join(fields, ", "), text.Few(others, 5), strings.Join(flags, " "))
	case len(fields) > 0:
		r.fault(0, "has no column for %s; add what is missing, or pass %s", strings.Join(fields, ", "), strings.Join(flags, " "))
	}
	return r.stopAtFaults()
}
