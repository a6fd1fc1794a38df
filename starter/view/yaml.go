package view

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML writes a value under its JSON names, as a file that slipway reads back.
func (p *Printer) YAML(value any) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	written, err := toYAML(raw)
	p.write(written)
	return err
}

// output writes a workflow's output, if it has any, without some of its fields.
func (p *Printer) output(raw []byte, without ...string) {
	written, err := toYAML(raw, without...)
	if err != nil || written == "{}\n" {
		return
	}
	for line := range strings.Lines(written) {
		p.line(faint, "  %s", strings.TrimRight(line, "\n"))
	}
}

// toYAML keeps the order of the fields. The encoder escapes control characters.
func toYAML(raw []byte, without ...string) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(raw, &document); err != nil || len(document.Content) == 0 {
		return "", err
	}
	root := document.Content[0]
	for i := len(root.Content) - 2; i >= 0; i -= 2 {
		if slices.Contains(without, root.Content[i].Value) {
			root.Content = slices.Delete(root.Content, i, i+2)
		}
	}
	restyle(root, 0)
	var written strings.Builder
	encoder := yaml.NewEncoder(&written)
	encoder.SetIndent(2)
	err := encoder.Encode(&document)
	return written.String(), err
}

// restyle puts what is nested, and holds only plain values, on one line.
func restyle(n *yaml.Node, depth int) {
	flat := !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return child.Kind != yaml.ScalarNode })
	n.Style = 0
	if depth > 1 && flat && n.Kind != yaml.ScalarNode {
		n.Style = yaml.FlowStyle
	}
	for _, child := range n.Content {
		restyle(child, depth+1)
	}
}
