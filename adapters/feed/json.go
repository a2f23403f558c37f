package feed

import (
	"encoding/json"
	"errors"
	"strings"
)

// parseJSON parses text, which starts with a bracket and comes after skipped
// lines of its file.
func (d Decoder) parseJSON(text []byte, skipped int) (node, error) {
	sizes, err := measureJSON(text, d.maxJSONValues())
	if err != nil {
		return node{}, err
	}
	p := jsonParser{text: string(text), line: skipped + 1, sizes: sizes}
	if !json.Valid(text) {
		err := json.Unmarshal(text, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			if strings.HasPrefix(err.Error(), "unexpected end") {
				return node{}, invalidf("the JSON is cut off after %d bytes", len(text))
			}
			for p.offset < int(syntax.Offset)-1 {
				p.step()
			}
		}
		return node{}, invalidf("line %d: bad JSON: %w", p.line, err)
	}
	return p.value(), nil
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

// A jsonParser builds the tree of a document that is known to be valid. Its
// nodes share the text, which the tokens of package json would copy.
type jsonParser struct {
	text         string
	sizes        []int32
	offset, line int
}

// step passes one byte, and counts the lines.
func (p *jsonParser) step() {
	if c := p.text[p.offset]; c == '\r' || c == '\n' && (p.offset == 0 || p.text[p.offset-1] != '\r') {
		p.line++
	}
	p.offset++
}

// peek returns the first byte of the next value or closing bracket.
func (p *jsonParser) peek() byte {
	for ; ; p.step() {
		if c := p.text[p.offset]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
}

func (p *jsonParser) value() node {
	first := p.peek()
	n := node{kind: kindScalar, line: int32(p.line)}
	switch first {
	case '[':
		n.kind, n.kids = kindArray, p.elements(']')
	case '{':
		n.kind, n.kids = kindObject, p.elements('}')
	case '"':
		n.text = p.quoted()
	default:
		rest := p.text[p.offset:]
		word := rest[:strings.IndexAny(rest, ",]} \t\r\n")] // the document ends in a bracket
		if p.offset += len(word); word == "null" {
			n.kind = kindNull
		} else {
			n.text = word
		}
	}
	return n
}

func (p *jsonParser) elements(closing byte) []node {
	kids := make([]node, 0, p.sizes[0])
	p.sizes = p.sizes[1:]
	for p.step(); p.peek() != closing; {
		key := ""
		if closing == '}' {
			key = p.quoted()
		}
		kid := p.value()
		kid.key = key
		kids = append(kids, kid)
	}
	p.step()
	return kids
}

func (p *jsonParser) quoted() string {
	rest := p.text[p.offset:]
	end, escaped := 1, false
	for ; rest[end] != '"'; end++ {
		if rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	p.offset += end + 1
	if !escaped {
		return rest[1:end]
	}
	var text string
	_ = json.Unmarshal([]byte(rest[:end+1]), &text) // it is valid
	return text
}
