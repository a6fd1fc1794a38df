package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

type jsonParser struct {
	file    string
	data    []byte
	decoder *json.Decoder
	// line is the line number at offset.
	line, offset int
	// source is the position of that line, which its values share.
	source string
}

func parseJSON(file string, data []byte) (*Node, error) {
	p := &jsonParser{file: file, data: data, decoder: json.NewDecoder(bytes.NewReader(data)), line: 1}
	p.decoder.UseNumber()
	// Checking the whole first bounds the depth, and finds text after the value.
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); bad {
		return nil, problem(p.at(int(syntax.Offset)), "is not valid JSON: %v", syntax)
	}
	return p.value()
}

func (p *jsonParser) at(offset int) string {
	if passed := bytes.Count(p.data[p.offset:offset], []byte("\n")); passed > 0 || p.source == "" {
		p.line += passed
		p.source = position(p.file, p.line)
	}
	p.offset = offset
	return p.source
}

func (p *jsonParser) value() (*Node, error) {
	token, err := p.decoder.Token()
	if err != nil {
		return nil, problem(p.file, "is not valid JSON: %v", err)
	}
	n := &Node{source: p.at(int(p.decoder.InputOffset()))}
	switch token {
	case nil:
		return n, nil
	case json.Delim('['):
		n.kind = list
	case json.Delim('{'):
		n.kind = object
	default:
		n.kind, n.text = scalar, fmt.Sprint(token)
		return n, nil
	}
	for length := 1; p.decoder.More(); length++ {
		if err := checkLength(p.file, length); err != nil {
			return nil, err
		}
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		if n.kind == list {
			n.items = append(n.items, item)
			continue
		}
		value, err := p.value()
		if err != nil {
			return nil, err
		}
		n.members = append(n.members, member{key: item.text, source: item.source, value: value})
	}
	_, err = p.decoder.Token()
	return n, err
}
