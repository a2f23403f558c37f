package trees

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading"
)

// A path is keys joined by dots, in any letter case. Arrays add nothing to it.

// A match is an object with those of its fields that a path leads to.
type match struct {
	object *reading.Node
	fields []reading.Node
}

// findPath returns the fields that q means: those with that whole path, such as
// "office.cidrs", or else those of the only path that ends so.
func findPath(ctx context.Context, root *reading.Node, q reading.Query) ([]match, error) {
	finder := pathFinder{ctx: ctx, wildcards: !q.Literal}
	if finder.find(root, q.Field); len(finder.matches) > 0 {
		return finder.matches, nil
	}
	paths, example := make(pathSet), ""
	walkObjects(ctx, root, location{}, func(at location, object *reading.Node) {
		before := len(finder.matches)
		if finder.find(object, q.Field); len(finder.matches) > before {
			paths.add(at.enter(q.Field))
			if example == "" && len(at.keys) > 0 {
				example = joinPath(slices.Concat(at.keys[:len(at.keys)-1], []string{"*", q.Field}))
			}
		}
	})
	if len(paths) > 1 {
		return nil, reading.Invalidf("%q is ambiguous: select one of %s; or write * for every key, as in %s",
			q.Field, reading.ListNames(paths.names(), ""), reading.ListNames([]string{example}, ""))
	}
	return finder.matches, nil
}

type pathFinder struct {
	ctx       context.Context
	wildcards bool
	matches   []match
}

// find adds the matches for a path that starts at n, and marks them in the document.
func (f *pathFinder) find(n *reading.Node, path string) {
	var fields []reading.Node
	isWildcard, before := f.wildcards && (path == "*" || strings.HasPrefix(path, "*.")), len(f.matches)
	for i := 0; i < len(n.Kids) && f.ctx.Err() == nil; i++ {
		kid := &n.Kids[i]
		size := len(kid.Key)
		if isWildcard {
			size = 1
		} else if n.Kind == reading.KindObject && (size > len(path) || !strings.EqualFold(path[:size], kid.Key)) {
			continue
		}
		switch {
		case n.Kind == reading.KindArray:
			f.find(kid, path)
		case size == len(path):
			kid.Selected = true
			fields = append(fields, *kid)
		case path[size] == '.':
			f.find(kid, path[size+1:])
		}
	}
	if fields != nil {
		f.matches = append(f.matches, match{n, fields})
	}
	n.Wildcard = n.Wildcard || isWildcard && n.Kind == reading.KindObject && len(f.matches) > before
}

// addressPaths returns the paths below n that hold addresses, for a message.
func addressPaths(ctx context.Context, n *reading.Node) []string {
	paths := make(pathSet)
	walkObjects(ctx, n, location{}, func(at location, object *reading.Node) {
		for i := 0; i < len(object.Kids) && len(paths) < maxPaths && ctx.Err() == nil; i++ {
			if object.Kids[i].HoldsAddresses() {
				paths.add(at.enter(object.Kids[i].Key))
			}
		}
	})
	return paths.names()
}

// walkObjects visits n, if it is an object, and every object below it.
func walkObjects(ctx context.Context, n *reading.Node, at location, visit func(location, *reading.Node)) {
	if at.keys == nil {
		at.keys = make([]string, 0, reading.MaxDepth+2)
	}
	if n.Kind == reading.KindObject {
		visit(at, n)
	}
	for i := 0; i < len(n.Kids) && ctx.Err() == nil; i++ {
		switch kid := &n.Kids[i]; {
		case len(kid.Kids) == 0:
		case n.Kind == reading.KindObject:
			walkObjects(ctx, kid, at.enter(kid.Key), visit)
		default:
			walkObjects(ctx, kid, at, visit)
		}
	}
}

// A location is a path during a walk. Its hash tells it from others at the cost of
// one key, where comparing the paths would cost all of their keys for every field.
type location struct {
	keys []string
	hash uint64
}

var pathSeed = maphash.MakeSeed()

// enter returns the location of a field. It is valid until the next call on l.
func (l location) enter(key string) location {
	type step struct {
		parent uint64
		key    string
	}
	return location{append(l.keys, key), maphash.Comparable(pathSeed, step{l.hash, strings.ToLower(key)})}
}

// A pathSet holds up to maxPaths different paths, by their hashes.
type pathSet map[uint64]string

const maxPaths = 1000

func (s pathSet) add(l location) {
	if _, known := s[l.hash]; !known && len(s) < maxPaths {
		s[l.hash] = joinPath(l.keys)
	}
}

func (s pathSet) names() []string {
	return slices.Collect(maps.Values(s))
}

// joinPath shortens absurd keys.
func joinPath(keys []string) string {
	const longest = 256
	short := make([]string, len(keys))
	for i, key := range keys {
		short[i] = key[:min(len(key), longest)]
	}
	return strings.Join(short, ".")
}
