package rows

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

type rowProblem struct {
	line int
	api.Problem
}

// build makes an input of each record, and checks them all.
func (r *reader) build() (inventory api.Inventory, err error) {
	b, problems := r.bind()
	if len(problems) > 0 {
		return inventory, problems.Err()
	}
	if r.Override != nil {
		_ = r.Override(b.overrides) // the rows report its error
	}
	var check api.RowCheck
	for _, written := range r.records {
		tree, problems := r.merge(written, &b)
		if r.Override != nil {
			if err := r.Override(tree); err != nil {
				return inventory, err
			}
		}
		row := r.NewRow()
		if len(problems) == 0 {
			problems = input.Decode(tree, row)
		}
		for _, p := range append(problems, check.Add(row, fmt.Sprintf("line %d", written.line))...) {
			p.Source = cmp.Or(p.Source, r.source(written.line))
			r.problems = append(r.problems, rowProblem{written.line, p})
		}
		inventory.Add(row)
		inventory.Lines = append(inventory.Lines, written.line)
	}
	r.warnOfIgnored(b.ignored)
	r.hideStraySecrets()
	return inventory, r.listProblems().Err()
}

// merge lays a row's cells over the defaults.
func (r *reader) merge(written record, b *binding) (*input.Node, api.Problems) {
	var problems api.Problems
	source := r.source(written.line)
	tree := r.Defaults.Map(source, func(value *input.Node) *input.Node {
		template, _ := value.Scalar()
		if !strings.Contains(template, "${") {
			return value
		}
		return input.Text(placeholder.ReplaceAllStringFunc(template, func(match string) string {
			if match == "$${" {
				return "${"
			}
			name := match[2 : len(match)-1]
			for _, c := range written.cells {
				if filled, single := c.value.Scalar(); single && slices.Contains(b.placeholders[name], c.heading) {
					return filled
				}
			}
			problems.Addf(name, "has no value, but the defaults use ${%s}", name)
			return ""
		}), source)
	})

	// A whole object goes first, so that a column for one of its fields has the last word.
	cells := slices.Clone(written.cells)
	slices.SortStableFunc(cells, func(x, y cell) int {
		return cmp.Or(cmp.Compare(strings.Count(b.fields[x.heading], "."), strings.Count(b.fields[y.heading], ".")),
			cmp.Compare(r.columns.meaning[fold(x.heading)].rank, r.columns.meaning[fold(y.heading)].rank))
	})
	ranks := map[string]int{}
	for _, c := range cells {
		path, rank := b.fields[c.heading], r.columns.meaning[fold(c.heading)].rank
		if c.heading == "" {
			c.heading = "(no heading)"
		}
		if path = forPowerType(path, c.heading, tree); path == "" {
			if (b.fields[c.heading] != "" || c.heading == "(no heading)") && !slices.Contains(b.ignored, c.heading) {
				b.ignored = append(b.ignored, c.heading)
			}
			continue
		}
		if first, twice := ranks[path]; twice {
			if first == rank {
				problems.Addf(path, "is given twice; keep one")
			}
			continue
		}
		ranks[path] = rank
		if parent, _, nested := strings.Cut(path, "."); nested && !tree.IsOn(parent) && !b.overrides.IsOn(parent) {
			// An option must not switch on what the row has switched off. And like its flag, none asks for an evacuation.
			_, switchedOff := ranks[parent]
			if parent == "evacuate" && !switchedOff && !c.value.IsFalse() {
				problems.Addf(path, "needs evacuate; give the row that column, or pass --evacuate")
			}
			if switchedOff || parent == "evacuate" {
				continue
			}
		}
		value, err := r.shape(path, c.value)
		if err != "" {
			problems.Addf(path, "%s", err)
		}
		tree.Merge(path, value)
	}
	return tree, slices.Compact(problems)
}

// forPowerType settles the headings whose meaning depends on the row's power type.
func forPowerType(path, heading string, row *input.Node) string {
	is := func(kind api.PowerType) bool {
		written, _ := cmp.Or(row.Member("power_type"), input.Empty()).Scalar()
		return strings.EqualFold(trim(written), string(kind))
	}
	switch kind, special := onlyFor[path]; {
	case special && !is(kind) && fold(heading) != fold(path):
		return ""
	case path == power+"power_pass" && fold(heading) == "password" && is(api.PowerLXD):
		return power + "password"
	default:
		return path
	}
}

var (
	// reference is a secret's name or sealed value, in a cell.
	reference = regexp.MustCompile(`^\{\s*"?(secret|sealed)"?\s*:\s*"?([^"{}\s]+)"?\s*\}$`)
	// rounded is what a spreadsheet makes of a long run of digits.
	rounded = regexp.MustCompile(`^\d([.,]\d+)?E\+\d\d$`)
)

// shape turns a cell into the list or the secret that its field takes.
func (r *reader) shape(path string, value *input.Node) (shaped *input.Node, complaint string) {
	written, single := value.Scalar()
	switch kind := r.columns.kindAt(path); {
	case !single:
		return value, ""
	case !r.tree && rounded.MatchString(written):
		return value, "looks like a number that a spreadsheet has rounded; format the column as text and type it again"
	case kind == reflect.TypeFor[[]string]():
		return input.List(strings.FieldsFunc(written, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|[]", r) }), value.Source()), ""
	case kind == reflect.TypeFor[api.Secret]() && !r.tree && reference.MatchString(written):
		match, secret := reference.FindStringSubmatch(written), input.Empty()
		secret.Set(match[1], match[2], value.Source())
		return secret, ""
	default:
		return value, ""
	}
}

// listProblems puts the problems in the order of their lines. One that every row has is said once, unless they are few.
func (r *reader) listProblems() api.Problems {
	const few = 20
	slices.SortStableFunc(r.problems, func(a, b rowProblem) int { return cmp.Compare(a.line, b.line) })
	counts := map[[2]string]int{}
	for _, p := range r.problems {
		counts[[2]string{p.Field, p.Message}]++
	}
	var listed api.Problems
	for _, p := range r.problems {
		key, own := [2]string{p.Field, p.Message}, strings.HasPrefix(p.Source, r.Name+":")
		switch everyRow := counts[key] == len(r.records); {
		case counts[key] == 0:
			continue
		case everyRow && !own:
			counts[key] = 0
		case everyRow && len(r.records) > few:
			counts[key], p.Source = 0, r.Name+", every row"
		case !own:
			p.Source = r.source(p.line)
		}
		listed = append(listed, p.Problem)
	}
	return listed
}
