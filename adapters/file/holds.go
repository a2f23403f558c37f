package file

import "sync"

// holds keeps the joins downstream waiting from word of a save until its event, so that they
// do not put a later write to another source beside the old content.
type holds struct {
	take func() (release func())

	mu           sync.Mutex
	unread, read func() // release the saves that were announced after the last read began, and before it
}

func (h *holds) announce() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unread == nil {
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
	h.unread = nil
}

// release ends the wait for the saves that have been read.
func (h *holds) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.read != nil {
		h.read()
	}
	h.read = nil
}
