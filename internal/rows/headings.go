package rows

import (
	"fmt"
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

// binding is what a file's headings are used for.
type binding struct {
	// fields maps a heading to the path of its field.
	fields map[string]string
	// placeholders maps the name in a ${column} to the headings that answer to it.
	placeholders map[string][]string
	ignored      []string
	// overrides is what Override sets in every row.
	overrides *input.Node
}

// bind gives each heading its use, or says why the header cannot be read.
func (r *reader) bind() (binding, api.Problems) {
	b := binding{fields: map[string]string{}, placeholders: map[string][]string{}, overrides: input.Empty()}
	var problems api.Problems
	complain := func(source, format string, args ...any) {
		problems = append(problems, api.Problem{Source: source, Message: fmt.Sprintf(format, args...)})
	}
	best := map[string]int{}
	for _, heading := range r.headings {
		if m, known := r.columns.meaning[fold(heading)]; known {
			if rank, ranked := best[m.path]; !ranked || m.rank < rank {
				best[m.path] = m.rank
			}
		}
	}
	taken := map[string]string{}
	for _, heading := range r.headings {
		// The rows of a tree need not agree on their headings, so there each row is judged by itself.
		if m, known := r.columns.meaning[fold(heading)]; known && (r.tree || m.rank == best[m.path]) {
			if other, twice := taken[m.path]; twice && !r.tree {
				complain(r.Name, "columns %q and %q both mean %s; rename or remove one", other, heading, m.path)
			}
			b.fields[heading], taken[m.path] = m.path, heading
		}
	}

	names, sources := Placeholders(r.Defaults)
	referred := map[string]bool{}
	for i, name := range names {
		for _, heading := range r.headings {
			if fold(heading) == fold(name) && fold(name) != "" {
				b.placeholders[name] = append(b.placeholders[name], heading)
			}
		}
		if m, known := r.columns.meaning[fold(name)]; known && b.placeholders[name] == nil && taken[m.path] != "" {
			b.placeholders[name] = []string{taken[m.path]}
		}
		switch found := b.placeholders[name]; {
		case found == nil:
			complain(sources[i], "${%s} names no column of %s; %s; for a plain ${, write $${", text.Clip(name, 60), r.Name, text.Suggest(name, r.shownHeadings()))
		case len(found) > 1 && !r.tree:
			complain(sources[i], "${%s} could be any of %d columns of %s; rename all but one", name, len(found), r.Name)
		}
		for _, heading := range b.placeholders[name] {
			referred[heading] = true
		}
	}

	for _, heading := range r.headings {
		if b.fields[heading] != "" || referred[heading] || heading == "" {
			continue
		}
		if field := r.columns.nearMiss(heading); field != "" {
			complain(r.Name, "column %q is not known; did you mean %q? If not, give it a name that is less alike", heading, field)
		}
		b.ignored = append(b.ignored, heading)
	}
	return b, problems
}

func (r *reader) shownHeadings() []string {
	return slices.DeleteFunc(slices.Clone(r.headings[:min(len(r.headings), 200)]), func(heading string) bool { return heading == "" })
}

func (r *reader) warnOfIgnored(ignored []string) {
	for i, heading := range ignored {
		ignored[i] = fmt.Sprintf("%q", text.Clip(heading, 40))
	}
	if len(ignored) > 0 {
		r.warn("ignoring %s: %s", strings.TrimPrefix(text.Count(len(ignored), "column"), "1 "), text.Few(ignored, 20))
	}
}
