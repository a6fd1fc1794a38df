package rows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// build makes an input of each record, and checks them all.
func (r *reader) build() error {
	if err := r.checkUnticked(); err != nil {
		return err
	}
	var check api.RowCheck
	for _, written := range r.records {
		tree, problems, err := r.merge(written)
		if err != nil {
			return err
		}
		r.strict = r.strict || r.Disrupts(tree)
		row := r.NewRow()
		ofCells := problems
		r.allowUnedited(tree)
		for _, p := range append(input.Decode(tree, row), check.Add(row, fmt.Sprintf("line %d", written.line))...) {
			// A cell that could not be read would only be reported again. One for a ${name} could be in any field.
			if !slices.ContainsFunc(ofCells, func(of api.Problem) bool {
				return strings.HasPrefix(p.Field, of.Field) || slices.Contains(r.templates, of.Field)
			}) {
				problems = append(problems, p)
			}
		}
		for _, p := range problems {
			p.Source = cmp.Or(p.Source, r.source(written.line))
			r.problems = append(r.problems, rowProblem{written.line, p})
		}
		r.list.Add(row)
		r.list.Lines = append(r.list.Lines, written.line)
	}
	if err := r.askForMissing(); err != nil {
		return err
	}
	r.doubtColumns()
	r.doubtMarkedRows()
	r.doubtLaterTables()
	if err := r.fileError(); err != nil {
		return err
	}
	r.warnOfUnread()
	r.hideStraySecrets()
	return r.rowsError(len(r.records))
}

// merge lays a row's cells over the defaults, and the flags over both.
func (r *reader) merge(written record) (tree *input.Node, problems api.Problems, err error) {
	source, paths := r.source(written.line), written.binding.paths
	kind, own := r.powerTypeOf(written)
	tree = r.Defaults.Map(source, func(value *input.Node) *input.Node { return value })
	if own {
		r.dropForeignDefaults(tree, kind)
	}
	tree = tree.Map(source, func(value *input.Node) *input.Node {
		if template, _ := value.Scalar(); strings.Contains(template, "${") {
			return input.Text(fill(template, written, &problems), source)
		}
		return value
	})

	// A whole object goes first, so that a column for one of its fields has the last word.
	cells := slices.Clone(written.cells)
	slices.SortStableFunc(cells, func(x, y cell) int {
		return cmp.Compare(strings.Count(paths[x.column], "."), strings.Count(paths[y.column], "."))
	})
	given := map[string]string{}
	for _, c := range cells {
		path := forPowerType(paths[c.column], c.column, kind)
		if path == "" {
			continue
		}
		c.column.read, given[path] = true, c.text
		value, complaint := r.shape(path, c, source)
		if complaint != "" {
			problems.Addf(path, "%s", complaint)
		}
		if value != nil && r.isWanted(path, value, tree, given, &problems) {
			r.noteOverruled(written.line, path, c.column, value)
			tree.Merge(path, value)
		}
	}
	if r.vocabulary.key == "hostname" {
		splitDomain(tree, given["domain"], &problems)
	}
	dropPrefixLengths(cmp.Or(tree.Field("layout"), input.Empty()), &problems)
	if err := r.Override(tree); err != nil {
		return nil, nil, err
	}
	if own {
		r.dropForeignFlags(tree, kind)
	}
	return tree, slices.Compact(problems), nil
}

// isWanted keeps an option from switching on what the row has switched off. And like its flag, none asks for an evacuation.
func (r *reader) isWanted(path string, value, tree *input.Node, given map[string]string, problems *api.Problems) bool {
	parent, _, nested := strings.Cut(path, ".")
	if !nested || tree.IsOn(parent) || r.overrides.IsOn(parent) {
		return true
	}
	_, switchedOff := given[parent]
	if parent == "evacuate" && !switchedOff && !value.IsFalse() {
		problems.Addf(path, "needs evacuate; give the row that column, or pass --evacuate")
	}
	return !switchedOff && parent != "evacuate"
}
