package input

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A file may have this many values, and one more for each of its bytes, so that aliases cannot multiply it without end.
const spareNodes = 200_000

var (
	yamlErrorLine = regexp.MustCompile(`^yaml: line (\d+): (.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	// noBreakSpace is what a copy from a web page or a chat brings along.
	noBreakSpace = regexp.MustCompile(`(?m)^[ -]*([\w.-]+:)?\x{A0}`)
)

func parseYAML(file string, data []byte) (*Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	converter := &yamlConverter{file: file, room: min(spareNodes+len(data), maxYAMLValues)}
	var found *Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, yamlError(file, data, err)
		}
		n, err := converter.convert(document.Content[0], 0)
		switch {
		case err != nil:
			return nil, err
		case n.kind == null:
		case found != nil:
			return nil, problem(n.source, "a second YAML document starts here; keep one in each file")
		default:
			found = n
		}
	}
	if found == nil {
		return &Node{kind: object, source: file}, nil
	}
	return found, nil
}

func yamlError(file string, data []byte, err error) error {
	if m := unknownAnchor.FindStringSubmatch(err.Error()); m != nil {
		// The parser's own message would repeat what may be a password.
		before, _, _ := bytes.Cut(data, []byte("*"+m[1]))
		line := bytes.Count(before, []byte("\n")) + 1
		return problem(position(file, line), "a value that starts with * must be in quotes, unless it names an anchor")
	}
	if at := noBreakSpace.FindIndex(data); at != nil {
		// It is not replaced, since inside a block of text it is content.
		line := bytes.Count(data[:at[0]], []byte("\n")) + 1
		return problem(position(file, line), "has a no-break space, as text copied from a web page often does; type an ordinary space there")
	}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if m := yamlErrorLine.FindStringSubmatch(err.Error()); m != nil {
		file, message = file+":"+m[1], m[2]
	}
	return problem(file, "is not valid YAML: %s; indent with spaces, start notes with #, and quote values that hold punctuation", message)
}

type yamlConverter struct {
	file string
	room int
	// anchored is how many values with an anchor hold the one that is being converted.
	anchored int
	// source is the position of line, which its values share.
	line   int
	source string
}

func (c *yamlConverter) at(line int) string {
	if line != c.line {
		c.line, c.source = line, position(c.file, line)
	}
	return c.source
}

// release frees what has been converted, so that a long list is not in memory twice. An alias may still need what has an anchor.
func (c *yamlConverter) release(converted []*yaml.Node) {
	if c.anchored == 0 {
		clear(converted)
	}
}

func (c *yamlConverter) convert(y *yaml.Node, depth int) (*Node, error) {
	n := &Node{source: c.at(y.Line)}
	if c.room--; c.room < 0 || depth > 64 {
		return nil, problem(n.source, "aliases nest too deeply or repeat too often; write the values out, or move what the machines of a list share to --defaults")
	}
	if y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str" || y.Anchor != "" && y.Kind == yaml.ScalarNode && y.Value == "" {
		return nil, problem(n.source, "a value that starts with ! or & must be in quotes")
	}
	if y.Anchor != "" {
		c.anchored++
		defer func() { c.anchored-- }()
	}
	switch y.Kind {
	case yaml.AliasNode:
		return c.convert(y.Alias, depth+1)
	case yaml.MappingNode:
		return n, c.mapping(n, y, depth)
	case yaml.SequenceNode:
		if err := checkLength(c.file, len(y.Content)); err != nil {
			return nil, err
		}
		n.kind = list
		for i, child := range y.Content {
			item, err := c.convert(child, depth+1)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
			c.release(y.Content[i : i+1])
		}
	default:
		n.text = y.Value
		if y.Tag != "!!null" {
			n.kind = scalar
		}
	}
	return n, nil
}

func (c *yamlConverter) mapping(n *Node, y *yaml.Node, depth int) error {
	if err := checkLength(c.file, len(y.Content)/2); err != nil {
		return err
	}
	n.kind = object
	var merged []*Node
	for pair := range slices.Chunk(y.Content, 2) {
		value, err := c.convert(pair[1], depth+1)
		switch {
		case err != nil:
			return err
		case pair[0].Tag != "!!merge":
			n.members = append(n.members, member{key: pair[0].Value, source: c.at(pair[0].Line), value: value})
		case value.kind == list:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
		c.release(pair)
	}
	if len(merged) == 0 {
		return nil
	}
	has := map[string]bool{}
	for _, own := range n.members {
		has[fold(own.key)] = true
	}
	for _, base := range merged {
		if base.kind != object {
			return problem(base.source, "<< takes an object or a list of objects")
		}
		for _, m := range base.members {
			if !has[fold(m.key)] {
				n.members, has[fold(m.key)] = append(n.members, m), true
			}
		}
	}
	return nil
}
