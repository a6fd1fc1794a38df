package rows

import (
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/text"
)

// placeholder is ${column}, or $${ for a plain ${.
var placeholder = regexp.MustCompile(`\$\$\{|\$\{([^{}\n]*)\}`)

// Placeholders lists the columns that some defaults refer to, each with the place of its first use.
func Placeholders(defaults *input.Node) (columns, sources []string) {
	defaults.Map("", func(value *input.Node) *input.Node {
		written, _ := value.Scalar()
		for _, match := range placeholder.FindAllStringSubmatch(written, -1) {
			if match[0] != "$${" && !slices.Contains(columns, match[1]) {
				columns, sources = append(columns, match[1]), append(sources, value.Source())
			}
		}
		return value
	})
	return columns, sources
}

// bindTemplates finds the column of each ${name}: by --column, by its heading, or by the field that both mean.
func (r *reader) bindTemplates(b *binding, columns []*column) {
	for _, name := range r.templates {
		meant := r.vocabulary.meaningOf(name).path
		for _, matches := range []func(*column) bool{
			func(c *column) bool { return sameName(name)(c.given) },
			func(c *column) bool { return slices.ContainsFunc(spellings(c.heading), sameName(name)) },
			func(c *column) bool { return meant != "" && b.paths[c] == meant },
			func(c *column) bool { return meant != "" && c.meaning.path == meant && b.paths[c] != "" },
		} {
			found := slices.DeleteFunc(slices.Clone(columns), func(c *column) bool { return !matches(c) })
			if len(found) > 1 {
				r.fault(0, "${%s} could be %s or %s; choose with %s or %s", name, found[0], found[1], columnFlag(name, found[0]), columnFlag(name, found[1]))
			}
			if len(found) > 0 {
				b.templates[name], found[0].read = found[0], true
				break
			}
		}
	}
}

func (r *reader) checkTemplates() {
	for i, name := range r.templates {
		if len(r.records) > 0 && !slices.ContainsFunc(r.records, func(row record) bool { return row.binding.templates[name] != nil }) {
			r.faults = append(r.faults, api.Problem{
				Source:  r.templateSources[i],
				Message: "${" + text.Clip(name, 60) + "} names no column of " + r.Name + "; " + r.suggestHeading(name) + "; for a plain ${, write $${",
			})
		}
	}
}

// fill replaces each ${name} in a value of the defaults with the row's cell.
func fill(template string, row record, problems *api.Problems) string {
	return placeholder.ReplaceAllStringFunc(template, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := match[2 : len(match)-1]
		value := row.text(row.binding.templates[name])
		switch {
		case value == "" || standIn.MatchString(value):
			problems.Addf(name, "has no value, but the defaults use ${%s}", name)
		case strings.Contains(value, undecoded):
			problems.Addf(name, notUTF8)
		case formulaError.MatchString(value):
			problems.Addf(name, failedFormula)
		}
		return value
	})
}
