package table

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/cidrwatch/cidrwatch/internal/statefile"
)

// The journal holds the records that the state file may yet lack, with a body on each line. It
// is never synced, since it has only to outlast the process. A save first renames it, and
// deletes that once the state file has it all.
const (
	journalSuffix, oldJournalSuffix = ".journal", ".journal.old"

	maxJournal = 16 << 20 // bytes, which it reaches only while saves fail
)

// Batch is some records on their way to the journal.
type Batch struct {
	Since   time.Time     // when the oldest record that is not written came
	Written chan struct{} // closed once that has been tried

	records []Record
}

// Unwritten returns the latest batch, or the zero one if all are written.
func (t *Table[S]) Unwritten() Batch {
	if t.store.latest == nil {
		return Batch{}
	}
	return *t.store.latest
}

func (t *Table[S]) addToJournal(r Record) {
	s := &t.store
	if !s.Journal || !t.published {
		return
	}
	if s.latest == nil || s.latest.records == nil { // or it is being written
		next := &Batch{Since: time.Now(), Written: make(chan struct{})}
		if s.latest != nil {
			next.Since = s.latest.Since
		}
		s.latest = next
		s.batches <- next // which is empty, as the last has been taken
	}
	if len(s.latest.records) < t.limits.Addresses { // or the disk hangs
		s.latest.records = append(s.latest.records, r)
	}
}

// keepJournal is the task that writes the batches.
func (t *Table[S]) keepJournal(ctx context.Context) error {
	for s, owned := &t.store, false; ; {
		var b *Batch
		select {
		case <-ctx.Done():
			return nil
		case b = <-s.batches:
		}
		t.Lock()
		records := b.records
		b.records = nil
		t.Unlock()
		if owned = owned || s.file.Lock() == nil; owned {
			s.appendToJournal(records)
		}
		t.Lock()
		if s.latest == b {
			s.latest = nil
		} else {
			s.latest.Since = time.Now()
		}
		t.Unlock()
		close(b.Written)
	}
}

// appendToJournal reports no failure: a save follows within a second, and reports its own.
func (s *store) appendToJournal(records []Record) {
	f, err := os.OpenFile(s.Path+journalSuffix, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && info.Size() < maxJournal {
		b := bodyOf(State{Records: records})
		b.Saved = time.Now().UnixMilli()
		line, _ := json.Marshal(b)
		_, _ = f.Write(append([]byte{'\n'}, line...)) // the line before may be cut off
	}
}

// retireJournal is called before a save reads the table.
func (s *store) retireJournal() {
	if _, err := os.Stat(s.Path + oldJournalSuffix); s.Journal && errors.Is(err, fs.ErrNotExist) && s.file.Lock() == nil {
		_ = os.Rename(s.Path+journalSuffix, s.Path+oldJournalSuffix) // there may be none
	}
}

// readJournal returns the records of the lines that are whole, and whose age is known.
func (s *store) readJournal() (records []Record) {
	for _, suffix := range []string{oldJournalSuffix, journalSuffix} {
		data, _ := os.ReadFile(s.Path + suffix) // there is none after a clean stop
		for line := range bytes.Lines(data) {
			if b := (body{}); json.Unmarshal(line, &b) == nil {
				more, _ := b.records(statefile.Stamp{})
				records = append(records, more...)
			}
		}
	}
	return records
}
