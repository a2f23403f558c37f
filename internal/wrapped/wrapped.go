// Package wrapped looks through the wrappers round a worker, as package errors does for an error.
package wrapped

import (
	"iter"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// Layers yields w, and then each worker that its Unwrap leads to.
func Layers(w catacomb.Worker) iter.Seq[catacomb.Worker] {
	return func(yield func(catacomb.Worker) bool) {
		for layer := w; yield(layer); {
			wrapper, ok := layer.(interface{ Unwrap() catacomb.Worker })
			if !ok {
				return
			}
			layer = wrapper.Unwrap()
		}
	}
}

// As returns the outermost layer of w that is a T, if there is one.
func As[T any](w catacomb.Worker) (found T, ok bool) {
	for layer := range Layers(w) {
		if found, ok = layer.(T); ok {
			break
		}
	}
	return found, ok
}
