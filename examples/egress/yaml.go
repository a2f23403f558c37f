package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readDocument returns the one document in r. A file of comments is an empty one.
func readDocument(r io.Reader) (*yaml.Node, error) {
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	for decoder, found := yaml.NewDecoder(bytes.NewReader(requote(text))), false; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("neither YAML nor JSON: %w", err)
		case isNull(document.Content[0]):
		case found:
			return nil, errorAt(&document, "a second document; a fleet is one")
		default:
			root, found = document.Content[0], true
		}
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requote rewrites the strings of a JSON text, since the YAML parser lacks two of
// JSON's escapes: \/ and the surrogate pair. Each stays on its line.
func requote(text []byte) []byte {
	if !bytes.ContainsRune(text, '\\') || !json.Valid(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		return text
	}
	return jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var s string
		_ = json.Unmarshal(quoted, &s) // it is valid
		return strconv.AppendQuote(nil, s)
	})
}

// readFields reads a mapping whose keys are fixed. A null is as good as no key.
func readFields(n *yaml.Node, what string, readers map[string]func(*yaml.Node) error) error {
	return readEntries(n, what, func(key, value *yaml.Node) error {
		read, known := readers[key.Value]
		if !known {
			want := strings.Join(slices.Sorted(maps.Keys(readers)), " or ")
			return errorAt(key, "unknown key %q in %s; want %s", key.Value, what, want)
		}
		if isNull(value) {
			return nil
		}
		return read(value)
	})
}

// readEntries reads a mapping in which no key may come twice.
func readEntries(n *yaml.Node, what string, read func(key, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		return errorAt(n, "%s must be a mapping of keys to values", what)
	}
	lines := make(map[string]int, len(n.Content)/2)
	for pair := range slices.Chunk(n.Content, 2) {
		key := followAlias(pair[0])
		if key.Kind != yaml.ScalarNode || key.Tag == "!!merge" {
			return errorAt(key, "a key in %s must be a plain name", what)
		}
		// To YAML this is part of a name, so what was commented out would count.
		if key.Style == 0 && (strings.HasPrefix(key.Value, "//") || strings.HasPrefix(key.Value, "/*")) {
			return errorAt(key, "a comment starts with #, not %s", key.Value[:2])
		}
		if line, seen := lines[key.Value]; seen {
			return errorAt(key, "%q is in %s twice, first on line %d", key.Value, what, line)
		}
		lines[key.Value] = key.Line
		if err := read(key, followAlias(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", n.Line, fmt.Errorf(format, args...))
}
