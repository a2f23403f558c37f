package reading

import (
	"iter"
	"slices"
	"strings"
)

// A Node is a value of a JSON or YAML document, or a cell of a table.
type Node struct {
	Kind Kind

	Selected bool // a selector takes this field
	Wildcard bool // a selector's * stands for the keys of this object

	Line int32
	Key  string // in an object
	Text string // of a scalar
	Kids []Node // of an array or object, in order, repeated keys included
}

// A Kind says what a [Node] is.
type Kind uint8

// The kinds of node.
const (
	KindAbsent Kind = iota
	KindNull
	KindScalar
	kindEntry // a scalar that must be exactly one entry
	KindArray
	KindObject
)

// Scalar returns a node whose text may hold several entries.
func Scalar(line int, text string) Node {
	return Node{Kind: KindScalar, Line: int32(line), Text: text}
}

// OneEntry returns a node whose text must be exactly one entry.
func OneEntry(line int, text string) Node {
	return Node{Kind: kindEntry, Line: int32(line), Text: text}
}

// IsNull reports whether n is null or absent.
func (n Node) IsNull() bool {
	return n.Kind == KindAbsent || n.Kind == KindNull
}

// Get returns the first field with the given key.
func (n Node) Get(key string) Node {
	for _, kid := range n.Kids {
		if kid.Key == key {
			return kid
		}
	}
	return Node{}
}

// Has reports whether n has a field with that key, and it is not null.
func (n Node) Has(key string) bool {
	return !n.Get(key).IsNull()
}

// Sibling returns the field that a user means by name: its key in any letter case,
// or else a path that ends in its key.
func (n Node) Sibling(name string) Node {
	for _, key := range []string{name, name[strings.LastIndexByte(name, '.')+1:]} {
		if i := slices.IndexFunc(n.Kids, func(kid Node) bool { return strings.EqualFold(kid.Key, key) }); i >= 0 {
			return n.Kids[i]
		}
	}
	return Node{}
}

// HoldsAddresses reports whether n, or an element of it, looks like entries.
func (n Node) HoldsAddresses() bool {
	if n.Kind == KindArray {
		return slices.ContainsFunc(n.Kids, Node.HoldsAddresses)
	}
	return HoldsAddresses(n.Text[:min(len(n.Text), HeadSize)])
}

// HoldsObjects reports whether n is an object, or has one in it.
func (n Node) HoldsObjects() bool {
	return n.Kind == KindObject || slices.ContainsFunc(n.Kids, Node.HoldsObjects)
}

// Scalars yields n, or the scalars in it if it is an array.
func (n Node) Scalars() iter.Seq[Node] {
	return func(yield func(Node) bool) { n.yieldScalars(yield) }
}

func (n Node) yieldScalars(yield func(Node) bool) bool {
	if n.Kind == KindArray {
		return !slices.ContainsFunc(n.Kids, func(kid Node) bool { return !kid.yieldScalars(yield) })
	}
	return n.Kind != KindScalar || yield(n)
}

// Items yields the elements of the arrays under the given key. Another value in
// an array's place is yielded itself, so that it is not passed over in silence.
func (n Node) Items(key string) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for _, field := range n.Kids {
			if field.Key != key {
				continue
			}
			items := field.Kids
			if field.Kind == KindScalar || field.Kind == KindObject {
				items = []Node{field}
			}
			for _, item := range items {
				if !yield(item) {
					return
				}
			}
		}
	}
}
