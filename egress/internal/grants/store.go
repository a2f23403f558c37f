package grants

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/internal/atomicfile"
	"github.com/cidrwatch/cidrwatch/internal/ident"
	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/watcher"
)

const lostSubject = "lost"

// store keeps the file equal to the grants in force. No handler waits for it.
type store struct {
	*Grants
	path string
	file *statefile.File

	busy   chan struct{}   // held across each write, and for the fields below
	stamp  statefile.Stamp // from before the grants that are being written were read
	marked map[string]bool
	dirty  bool // the file may differ in more than its ended grants
}

// Load fills the table from the file at path and, unless readOnly, keeps that up to date.
// It is part of the stage's setup.
func (g *Grants) Load(path string, readOnly bool) error {
	s := &store{Grants: g, path: path, file: format.File(path), busy: make(chan struct{}, 1)}
	s.file.Now = func() statefile.Stamp { return s.stamp }
	if g.readOnly = readOnly; !readOnly {
		if err := s.file.Lock(); err != nil {
			return err
		}
	}
	found, err := Read(path, g.clock.Stamp())
	if err != nil && !errors.Is(err, statefile.ErrDamaged) && !errors.Is(err, errClockBehind) {
		s.file.Close()
		return err
	}
	g.stage.SetTrouble(lostSubject, errors.WithType(err, watcher.ErrHarmless))
	for _, grant := range found.Live {
		g.set(grant)
	}
	if readOnly {
		return nil
	}
	g.store, s.marked = s, found.marked
	for _, id := range found.ended {
		g.ended[id] = !s.marked[id]
	}
	g.stage.Go(func(ctx context.Context) error {
		s.file.Keep(ctx, time.Second, time.Minute, func() error {
			defer s.begin()()
			return s.save()
		})
		return nil
	})
	return nil
}

// begin waits for the turn to write.
func (s *store) begin() (end func()) {
	s.busy <- struct{}{}
	s.stamp = s.clock.Stamp()
	return func() { <-s.busy }
}

// save writes all the grants, and then the extra ones, which replace any with their ID.
func (s *store) save(extra ...Grant) error {
	s.mu.Lock()
	s.expire() // after a setback, the ends must move with the stamp
	grants, ended := append(s.list(), extra...), slices.Collect(maps.Keys(s.ended))
	s.mu.Unlock()
	if len(grants)+len(ended) == 0 && !s.dirty {
		return nil // which also leaves a damaged file to be looked at
	}

	err := encode(s.file.Write, grants)
	if s.dirty = err != nil; s.dirty {
		err = fmt.Errorf("%w: %w", ErrNotSaved, err)
		for _, id := range ended {
			s.mark(id)
		}
	} else {
		s.forget(ended)
	}
	s.stage.SetTrouble("file", errors.WithType(err, watcher.ErrHarmless))
	return err
}

func encode(write func([]byte) error, grants []Grant) error {
	data, err := json.Marshal(body{Grants: grants})
	if err != nil {
		return err
	}
	return write(append(data, '\n'))
}

// mark cancels a grant with an empty file, and reports whether there now is one.
func (s *store) mark(id string) bool {
	if !s.marked[id] && s.file.Lock() == nil && atomicfile.Write(s.path+endedInfix+id, nil, 0o600) == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.marked[id], s.ended[id] = true, false
	}
	return s.marked[id]
}

// forget drops all trace of ended grants, once the file lacks them.
func (s *store) forget(ended []string) {
	for id := range s.marked {
		if err := os.Remove(s.path + endedInfix + id); err == nil || errors.Is(err, fs.ErrNotExist) {
			delete(s.marked, id)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ended {
		delete(s.ended, id)
	}
	if len(s.ended) == 0 {
		s.ended = make(map[string]bool) // gives the memory back
	}
}

// revoke returns once a restart would not bring back a grant that has ended.
func (s *store) revoke(id string) error {
	defer s.begin()()
	s.mu.Lock()
	inFile := s.ended[id]
	s.mu.Unlock()
	if !inFile || s.mark(id) {
		return nil
	}
	if err := s.save(); err != nil {
		return fmt.Errorf("grant %s has ended, but a restart would bring it back: %w", id, err)
	}
	return nil
}

// put stores the edited grant: first in the file, and then in force, unless it has ended
// meanwhile.
func (s *store) put(id string, edit Edit) error {
	defer s.begin()()
	var (
		grant   Grant
		existed bool
		setback time.Duration
	)
	if err := s.do(func() (err error) {
		grant, existed = s.grants.Get(id)
		grant, err = edit(grant, existed)
		setback = s.setback.total
		return err
	}); err != nil {
		return err
	}
	if encode(s.file.Append, []Grant{grant}) != nil {
		if err := s.save(grant); err != nil {
			s.file.Changed()
			return err
		}
	}
	err := s.do(func() error {
		if existed && !s.grants.Has(id) {
			return errors.NotFoundf("grant %q", id)
		}
		grant.Until = grant.Until.Add(setback - s.setback.total)
		s.set(grant)
		return nil
	})
	if err != nil { // the file has what is not in force
		s.mu.Lock()
		if !s.grants.Has(id) {
			s.ended[id] = !s.marked[id]
		}
		s.mu.Unlock()
		if s.dirty = true; s.save() != nil && !s.marked[id] {
			return fmt.Errorf("%w, and a restart may yet find the change: %w", err, ErrNotSaved)
		}
	} else if !existed {
		s.stage.SetTrouble(lostSubject, nil)
	}
	return err
}

// format has a body in JSON in each record. An appended record adds a grant or extends one.
// An empty file beside it, whose name ends in endedInfix and an ID, cancels that grant. So a
// file that is cut off brings nobody back, and a revocation needs no room on the disk.
var format = statefile.Format{Name: "grants", Version: 2}

const (
	endedInfix     = ".ended-"
	errClockBehind = errors.ConstError("the clock was set back")
)

type body struct {
	Grants []Grant `json:"grants"`

	// Version 1 has its stamp here.
	Saved time.Time `json:"saved,omitzero"`
	Boot  struct {
		ID     string        `json:"id"`
		Uptime time.Duration `json:"uptime_ns"`
	} `json:"boot,omitzero"`
}

// Stored is what a file means now.
type Stored struct {
	Live   []Grant
	ended  []string        // in the file, and not in force
	marked map[string]bool // those with a file that cancels them
}

// Read reads the file at path. After an error no grant is live.
func Read(path string, now statefile.Stamp) (Stored, error) {
	// The marks come first, as a writer removes them after it has replaced the file.
	found := Stored{marked: make(map[string]bool)}
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil {
		return found, errors.Annotatef(err, "read the folder of %s", path)
	}
	for _, entry := range entries {
		if id, ok := strings.CutPrefix(entry.Name(), filepath.Base(path)+endedInfix); ok && ident.Valid(id) {
			found.marked[id] = true
		}
	}
	records, err := format.ReadAll(path)
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}

	all := make(map[string]Grant)
	for _, r := range records {
		var b body
		if err := json.Unmarshal(r.Body, &b); err != nil {
			return found, statefile.Damaged(path, err)
		}
		if r.Version == 1 {
			r.Saved = statefile.Stamp{Wall: b.Saved, Boot: b.Boot.ID, Uptime: b.Boot.Uptime}
		}
		back, known := r.Saved.Setback(now)
		for _, grant := range b.Grants {
			if !ident.Valid(grant.ID) { // it may become part of a file's name
				return found, statefile.Damaged(path, fmt.Errorf("%q is not the ID of a grant", grant.ID))
			} else if !known {
				err = fmt.Errorf("%s: %w: it is %v behind the last write, so all grants count as over", path, errClockBehind, back.Round(time.Second))
			}
			grant.Until = grant.Until.Add(-back)
			all[grant.ID] = grant
		}
	}
	for _, grant := range slices.SortedFunc(maps.Values(all), byEnd) {
		if err == nil && !found.marked[grant.ID] && grant.Until.After(now.Wall) {
			found.Live = append(found.Live, grant)
		} else {
			found.ended = append(found.ended, grant.ID)
		}
	}
	return found, err
}
