package feed

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// parseJSON parses text, which comes after skipped lines of its file.
func (d Decoder) parseJSON(text []byte, skipped int) (node, error) {
	sizes, err := measureJSON(text, d.maxJSONValues())
	if err != nil {
		return node{}, err
	}
	p := jsonParser{text: text, line: skipped + 1, sizes: sizes}
	if !json.Valid(text) {
		err := json.Unmarshal(text, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			if strings.HasPrefix(err.Error(), "unexpected end") {
				return node{}, invalidf("the JSON is cut off after %d bytes", len(text))
			}
			p.advance(max(int(syntax.Offset)-1, 0))
		}
		return node{}, invalidf("line %d: bad JSON: %w", p.line, err)
	}
	p.tokens = json.NewDecoder(bytes.NewReader(text))
	p.tokens.UseNumber()
	return p.value()
}

// measureJSON enforces the limits before a tree is built. It returns at most how
// many elements each array and object has, in the order in which they open.
func measureJSON(text []byte, maxValues int) ([]int32, error) {
	var sizes []int32
	var open []int // indexes into sizes
	values, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			if len(open) == maxDepth {
				return nil, tooLargef("nested more than %d deep", maxDepth)
			}
			open, sizes = append(open, len(sizes)), append(sizes, 1)
			values++
		case len(open) == 0:
		case c == ']' || c == '}':
			open = open[:len(open)-1]
		case c == ',':
			sizes[open[len(open)-1]]++
			values++
		}
		if values > maxValues {
			return nil, tooLargef("more than %d JSON values", maxValues)
		}
	}
	return sizes, nil
}

// A jsonParser builds the tree of a valid document.
type jsonParser struct {
	tokens       *json.Decoder
	sizes        []int32
	text         []byte
	offset, line int
}

// advance counts the lines up to offset.
func (p *jsonParser) advance(offset int) {
	for ; p.offset < offset; p.offset++ {
		if c := p.text[p.offset]; c == '\r' || c == '\n' && (p.offset == 0 || p.text[p.offset-1] != '\r') {
			p.line++
		}
	}
}

func (p *jsonParser) value() (node, error) {
	token, err := p.tokens.Token()
	if err != nil {
		return node{}, err
	}
	p.advance(int(p.tokens.InputOffset()))
	n := node{kind: kindScalar, line: int32(p.line)}
	switch token := token.(type) {
	case string:
		n.text = token
	case json.Number:
		n.text = string(token)
	case bool:
		n.text = strconv.FormatBool(token)
	case json.Delim:
		if n.kind = kindArray; token == '{' {
			n.kind = kindObject
		}
		n.kids, err = p.elements(n.kind)
	default:
		n.kind = kindNull
	}
	return n, err
}

func (p *jsonParser) elements(parent kind) ([]node, error) {
	kids := make([]node, 0, p.sizes[0])
	p.sizes = p.sizes[1:]
	for p.tokens.More() {
		var key node
		var err error
		if parent == kindObject {
			if key, err = p.value(); err != nil {
				return nil, err
			}
		}
		kid, err := p.value()
		if err != nil {
			return nil, err
		}
		kid.key = key.text
		kids = append(kids, kid)
	}
	_, err := p.tokens.Token()
	return kids, err
}
