package kube

import (
	"fmt"

	"github.com/juju/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// flaw is an error from a Row function whose row is good for use all the same.
type flaw struct{ error }

func (f flaw) Unwrap() error { return f.error }

// entry is what a table knows of one object.
type entry[V any] struct {
	version string // the resourceVersion that was last read
	row     V
	hasRow  bool
	err     error // from the last read
}

// table turns objects into rows, and emits those that change. It is changed only
// inside update.
type table[T metav1.Object, V any] struct {
	cfg      ObjectsConfig[T, V]
	selector labels.Selector
	stage    *watcher.Stage[watcher.Delta[string, V]]

	entries  map[string]entry[V]
	changed  map[string]struct{} // the keys whose rows have yet to be emitted
	troubles map[string]error    // likewise, those to report or clear
	ready    bool
}

func newTable[T metav1.Object, V any](cfg ObjectsConfig[T, V], selector labels.Selector, s *watcher.Stage[watcher.Delta[string, V]]) *table[T, V] {
	return &table[T, V]{cfg: cfg, selector: selector, stage: s, entries: make(map[string]entry[V])}
}

func keyOf(object metav1.Object) string { return cache.MetaObjectToName(object).String() }

// typed asserts the type of an object, which client-go hands over without one.
func (t *table[T, V]) typed(item any) (T, error) {
	object, ok := item.(T)
	if !ok {
		return object, watcher.Permanent(errors.NewNotValid(nil, fmt.Sprintf("got a %T in place of a %T", item, object)))
	}
	return object, nil
}

// selects reports whether a listing would have the object.
func (t *table[T, V]) selects(object T) bool {
	return (t.cfg.Namespace == "" || t.cfg.Namespace == object.GetNamespace()) &&
		(t.cfg.Name == "" || t.cfg.Name == object.GetName()) &&
		t.selector.Matches(labels.Set(object.GetLabels()))
}

// update runs change as a handler of the stage, and emits all that it did as one
// event. The first change must be a replace.
func (t *table[T, V]) update(change func() error) {
	t.stage.Do(func() error {
		if err := change(); err != nil {
			return fmt.Errorf("%s: %w", t.cfg.name(), err)
		}
		if len(t.changed) > 0 || !t.ready {
			t.stage.Emit(t.delta())
		}
		for key, err := range t.troubles {
			t.stage.SetTrouble(key, err)
		}
		t.changed, t.troubles, t.ready = nil, nil, true
		return nil
	})
}

func (t *table[T, V]) delta() watcher.Delta[string, V] {
	d := watcher.Delta[string, V]{Changed: make(map[string]V, len(t.changed))}
	for key := range t.changed {
		if e := t.entries[key]; e.hasRow {
			d.Changed[key] = e.row
		} else {
			d.Removed = append(d.Removed, key)
		}
	}
	return d
}

// replace makes the table that of exactly these objects.
func (t *table[T, V]) replace(objects []T) {
	kept := 0
	for _, object := range objects {
		if t.put(keyOf(object), object) {
			kept++
		}
	}
	if kept == len(t.entries) { // none has gone, as is usual
		return
	}
	present := make(map[string]struct{}, len(objects))
	for _, object := range objects {
		present[keyOf(object)] = struct{}{}
	}
	for key := range t.entries {
		if _, ok := present[key]; !ok {
			t.remove(key)
		}
	}
}

// put takes in an object, and reports whether it has an entry.
func (t *table[T, V]) put(key string, object T) bool {
	if !t.selects(object) || (t.cfg.Keep != nil && !t.cfg.Keep(object)) {
		t.remove(key)
		return false
	}
	e := t.entries[key]
	if version := object.GetResourceVersion(); version != "" && version == e.version {
		return true
	}
	row, err := t.cfg.Row(object)
	if err == nil || errors.HasType[flaw](err) {
		if !e.hasRow || t.cfg.Equal == nil || !t.cfg.Equal(e.row, row) {
			e.row, e.hasRow = row, true
			t.noteRow(key)
		}
	}
	t.noteTrouble(key, e.err, err)
	e.version, e.err = object.GetResourceVersion(), err
	t.entries[key] = e
	return true
}

func (t *table[T, V]) remove(key string) {
	e := t.entries[key]
	if e.hasRow {
		t.noteRow(key)
	}
	t.noteTrouble(key, e.err, nil)
	delete(t.entries, key)
}

func (t *table[T, V]) noteRow(key string) {
	if t.changed == nil {
		t.changed = make(map[string]struct{})
	}
	t.changed[key] = struct{}{}
}

func (t *table[T, V]) noteTrouble(key string, before, now error) {
	if before == nil && now == nil {
		return
	}
	if t.troubles == nil {
		t.troubles = make(map[string]error)
	}
	t.troubles[key] = now
}
