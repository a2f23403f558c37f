package feed

import "iter"

// A node is a value of a JSON or YAML document. The zero node is null.
type node struct {
	kind kind
	line int32
	key  string // in an object
	text string // of a scalar
	kids []node // of an array or object, in order, repeated keys included
}

type kind uint8

const (
	kindNull kind = iota
	kindScalar
	kindArray
	kindObject
)

// get returns the first field with the given key, or null.
func (n node) get(key string) node {
	for _, kid := range n.kids {
		if kid.key == key {
			return kid
		}
	}
	return node{}
}

func (n node) has(key string) bool {
	return n.get(key).kind != kindNull
}

// items yields the elements of the arrays under the given key. Another value in
// an array's place is yielded itself, so that it is not passed over in silence.
func (n node) items(key string) iter.Seq[node] {
	return func(yield func(node) bool) {
		for _, field := range n.kids {
			if field.key != key {
				continue
			}
			items := field.kids
			if field.kind == kindScalar || field.kind == kindObject {
				items = []node{field}
			}
			for _, item := range items {
				if !yield(item) {
					return
				}
			}
		}
	}
}
