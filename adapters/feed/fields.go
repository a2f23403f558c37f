package feed

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// decodeTree decodes a JSON or YAML document: a vendor's feed, a bare list, or
// the selected fields of anything else.
func (d Decoder) decodeTree(root node, text []byte) (list, error) {
	for _, v := range vendors {
		if root.kind == kindObject && v.recognises(root) {
			return d.decodeVendor(v, root)
		}
	}
	c := d.newCollector()
	isList := root.kind == kindArray && (len(root.kids) == 0 || root.kids[0].kind != kindObject)
	switch {
	case root.kind == kindNull || root.kind == kindArray && len(root.kids) == 0:
	case isList && len(d.Select) == 0:
		c.addValue(root)
	case len(d.Select) == 0:
		// Even a lone field is not taken unasked: it may list who is denied,
		// or be an error message that holds the client's own address.
		if paths := addressFields(root); paths != "" {
			return list{}, invalidf("not a known feed, so select a field; these hold addresses: %s", paths)
		}
		return list{}, invalidf("JSON or YAML, but no entries: it starts %s", excerpt(text))
	default:
		for _, name := range d.Select {
			if err := c.addField(root, trim(name), text); err != nil {
				return list{}, err
			}
		}
	}
	return c.finish(version{})
}

// addField takes the field that name means: the one with that whole path, such
// as "office.cidrs", or else the only one whose path ends so.
func (c *collector) addField(root node, name string, text []byte) error {
	byPath := make(map[string][]node)
	walkFields(root, nil, func(path []string, field node) {
		if len(byPath) < maxPaths && pathEndsIn(path, name) {
			joined := strings.ToLower(joinPath(path))
			byPath[joined] = append(byPath[joined], field)
		}
	})
	paths := slices.Collect(maps.Keys(byPath))
	if whole := strings.ToLower(name); byPath[whole] != nil {
		paths = []string{whole}
	}
	switch {
	case len(paths) > 1:
		return invalidf("%q is ambiguous: select one of %s", name, listNames(paths, ""))
	case len(paths) == 0:
		if exist := addressFields(root); exist != "" {
			return invalidf("%q matches nothing; these fields hold addresses: %s", name, exist)
		}
		return invalidf("%q matches nothing, and no field holds addresses: the input starts %s", name, excerpt(text))
	}
	for _, field := range byPath[paths[0]] {
		if inner := addressFields(field); inner != "" {
			return invalidf("%q holds objects, so select a field of theirs: %s", name, inner)
		}
		c.addValue(field)
	}
	return nil
}

// addValue takes an entry, or a list of them.
func (c *collector) addValue(n node) {
	switch n.kind {
	case kindScalar:
		c.add(int(n.line), n.text)
	case kindArray:
		for _, kid := range n.kids {
			c.addValue(kid)
		}
	case kindObject:
		key := ""
		if len(n.kids) > 0 {
			key = n.kids[0].key
		}
		c.refuse(int(n.line), key+":", errors.New("an object, where an entry is expected (in YAML, quote an entry that ends in a colon)"))
	case kindNull:
		c.refuse(int(n.line), "null", errors.New("no value, where an entry or a list is expected"))
	}
}

// maxPaths is how many different paths are remembered for a message.
const maxPaths = 1000

// addressFields lists the paths below n that hold addresses, for a message.
func addressFields(n node) string {
	paths := make(map[string]struct{})
	walkFields(n, nil, func(path []string, field node) {
		if len(paths) < maxPaths && field.holdsAddresses() {
			paths[joinPath(path)] = struct{}{}
		}
	})
	return listNames(slices.Collect(maps.Keys(paths)), "")
}

func (n node) holdsAddresses() bool {
	if n.kind == kindArray {
		return slices.ContainsFunc(n.kids, node.holdsAddresses)
	}
	return holdsAddresses(n.text)
}

// walkFields visits every field of every object below n. Arrays add nothing to
// a path.
func walkFields(n node, path []string, visit func(path []string, field node)) {
	if path == nil {
		path = make([]string, 0, maxDepth)
	}
	for _, kid := range n.kids {
		kidPath := path
		if n.kind == kindObject {
			kidPath = append(kidPath, kid.key)
			visit(kidPath, kid)
		}
		walkFields(kid, kidPath, visit)
	}
}

// pathEndsIn reports whether name is the last keys of path, joined by dots.
func pathEndsIn(path []string, name string) bool {
	for _, key := range slices.Backward(path) {
		start := len(name) - len(key)
		switch {
		case start < 0 || !strings.EqualFold(name[start:], key):
			return false
		case start == 0:
			return true
		case name[start-1] != '.':
			return false
		}
		name = name[:start-1]
	}
	return false
}

// joinPath shortens absurd keys, which it would copy for each field below them.
func joinPath(path []string) string {
	const longest = 256
	var joined strings.Builder
	for i, key := range path {
		if i > 0 {
			joined.WriteByte('.')
		}
		joined.WriteString(key[:min(len(key), longest)])
	}
	return joined.String()
}
