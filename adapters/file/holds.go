package file

import (
	"sync"

	"github.com/juju/errors"
)

const errRestless = errors.ConstError("the file is saved again before it has been read: save it less often")

// maxOverlaps is how many checks in a row may end with a newer save waiting. Past that the file
// never rests, and holds that followed one another would starve the joins.
const maxOverlaps = 2

// holds keeps the joins downstream waiting from word of a save until its event, so that they
// do not put a later write to another source beside the old content. A save that cannot be
// waited for is trouble instead, so that none passes for read.
type holds struct {
	take   func() (release func())
	report func(error)

	mu           sync.Mutex
	unread, read func() // release the saves that were announced after the last read began, and before it
	announced    bool   // since the last read began
	overlaps     int
}

func (h *holds) announce() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.announced = true; h.overlaps > maxOverlaps {
		h.report(errRestless)
	} else if h.unread == nil {
		h.unread = h.take()
	}
}

// beginRead says that what is read next has every save so far.
func (h *holds) beginRead() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.read == nil {
		h.read = h.unread
	} else if h.unread != nil {
		h.unread() // the older hold stands for both
	}
	h.unread, h.announced = nil, false
}

// release ends a check, and the wait for the saves that it has read.
func (h *holds) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.read != nil {
		h.read()
	}
	if h.read, h.overlaps = nil, min(h.overlaps, maxOverlaps)+1; !h.announced {
		h.overlaps = 0
		h.report(nil)
	}
}
