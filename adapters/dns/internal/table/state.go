package table

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/internal/statefile"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// The state file is written at most every saveGap, and at least every saveRefresh.
const (
	saveGap     = time.Second
	saveRefresh = 10 * time.Minute
)

// Record is one fact in the state file: until a time, a name has an address, or else
// leads to another name.
type Record struct {
	Name   string
	Addr   netip.Addr
	Target string
	Until  time.Time
}

// State is what a state file holds.
type State struct {
	Records []Record    // by name, once they have been read
	Fixed   setutil.Set // the addresses that stood beside the names
}

// StateConfig says where a table is kept.
type StateConfig struct {
	Path   string // empty for nowhere
	Format statefile.Format

	// Slack is how much of its time a crash may cost a lease. With it, a busy name with
	// steady addresses seldom causes a write.
	Slack time.Duration

	// Journal has each new or later expiry written at once, beside the file.
	Journal bool

	// More, unless nil, appends the user's own records. The table is locked.
	More func([]Record) []Record
}

// store is the state file of a table. Its zero value is none.
type store struct {
	StateConfig
	file    *statefile.File
	latest  *Batch // unless it is written
	batches chan *Batch
}

func (s *store) changed() {
	if s.file != nil {
		s.file.Changed()
	}
}

// body is the JSON in the file. Its times are Unix milliseconds.
type body struct {
	Saved   int64                           `json:"saved,omitempty"` // only where the header has no time
	Names   map[string]map[netip.Addr]int64 `json:"names"`
	Targets map[string]map[string]int64     `json:"targets,omitempty"`
	Fixed   setutil.Set                     `json:"addresses,omitzero"`
}

// Persist reads the state file, and starts the task that writes it once the table is
// ready. It returns what an earlier process had, or nil if that is not known.
func (t *Table[S]) Persist(cfg StateConfig) *State {
	if cfg.Path == "" {
		return nil
	}
	t.store = store{StateConfig: cfg, file: cfg.Format.File(cfg.Path), batches: make(chan *Batch, 1)}
	saved, err := t.store.load()
	if errors.Is(err, statefile.ErrDamaged) && t.store.file.Lock() == nil && os.Rename(cfg.Path, cfg.Path+".bad") == nil {
		err = fmt.Errorf("%w; it is kept as %s.bad", err, cfg.Path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		t.Notices.Add("restoring", Harmless(err))
	}
	if cfg.Journal {
		saved = cmp.Or(saved, new(State))
		saved.Records = append(saved.Records, t.store.readJournal()...)
		t.stage.Go(t.keepJournal)
	}
	if saved != nil {
		slices.SortFunc(saved.Records, func(a, b Record) int { return strings.Compare(a.Name, b.Name) })
	}
	t.stage.Go(func(ctx context.Context) error {
		t.store.file.Keep(ctx, saveGap, saveRefresh, t.save)
		return nil
	})
	return saved
}

func (s *store) load() (*State, error) {
	file, err := s.Format.Read(s.Path)
	if err != nil {
		return nil, err
	}
	var b body
	if err := json.Unmarshal(file.Body, &b); err != nil {
		return nil, statefile.Damaged(s.Path, err)
	}
	records, known := b.records(file.Saved)
	if !known {
		return nil, fmt.Errorf("%s was written after the present time, so its age is unknown", s.Path)
	}
	return &State{records, b.Fixed}, nil
}

// records returns those of a body by today's clock, if its age is known.
func (b body) records(saved statefile.Stamp) (records []Record, known bool) {
	if saved.Wall.IsZero() {
		saved.Wall = time.UnixMilli(b.Saved)
	}
	now := statefile.Now()
	if _, known := saved.Setback(now); !known {
		return nil, false
	}
	for name, addrs := range b.Names {
		for addr, until := range addrs {
			records = append(records, Record{Name: name, Addr: addr, Until: saved.Restore(time.UnixMilli(until), now)})
		}
	}
	for name, targets := range b.Targets {
		for target, until := range targets {
			records = append(records, Record{Name: name, Target: target, Until: saved.Restore(time.UnixMilli(until), now)})
		}
	}
	return records, true
}

// Restore makes the leases of those records that today's list, bounds and limits allow,
// and returns them.
func (t *Table[S]) Restore(records []Record) (leases []*Lease[S]) {
	now := time.Now()
	for _, r := range records {
		if !r.Addr.IsValid() || !r.Until.After(now) || len(t.Match(r.Name)) == 0 {
			continue
		}
		switch l, isNew, err := t.Obtain(r.Name, r.Addr, r.Until); {
		case errors.Is(err, errors.QuotaLimitExceeded):
			t.Notices.Add("limits", err)
		case isNew:
			leases = append(leases, l)
		case err == nil && r.Until.After(l.Due()): // names beneath a full wildcard share a lease
			t.SetExpiry(l, r.Until)
		}
	}
	return leases
}

// NoteExpiry asks for a write if r ends sooner than the expiry in the file, which saved
// keeps track of, or later by more than the slack.
func (t *Table[S]) NoteExpiry(saved *time.Time, r Record) {
	later := r.Until.Sub(*saved) > t.store.Slack
	if later {
		t.addToJournal(r)
	}
	if later || r.Until.Before(*saved) {
		*saved = r.Until
		t.store.changed()
	}
}

func (t *Table[S]) save() error {
	t.store.retireJournal()
	state, ready := t.state()
	if !ready { // the file knows more than the table
		return nil
	}
	data, err := json.Marshal(bodyOf(state))
	if err == nil {
		err = t.store.file.Write(append(data, '\n'))
	}
	if err == nil && t.store.Journal {
		_ = os.Remove(t.store.Path + oldJournalSuffix) // there may be none
	}
	t.stage.SetTrouble("saving", Harmless(err))
	return err
}

func bodyOf(state State) body {
	b := body{Names: map[string]map[netip.Addr]int64{}, Targets: map[string]map[string]int64{}}
	if !state.Fixed.IsEmpty() {
		b.Fixed = state.Fixed
	}
	for _, r := range state.Records {
		if r.Addr.IsValid() {
			put(b.Names, r.Name, r.Addr, r.Until)
		} else {
			put(b.Targets, r.Name, r.Target, r.Until)
		}
	}
	return b
}

func (t *Table[S]) state() (_ State, ready bool) {
	t.Lock()
	defer t.Unlock()
	records := make([]Record, len(t.expiry))
	for i, l := range t.expiry {
		records[i] = Record{Name: l.Host.Name, Addr: l.Addr, Until: l.Due()}
	}
	if t.store.More != nil {
		records = t.store.More(records)
	}
	return State{records, t.fixed}, t.Ready
}

// put keeps the later of two times for one name and key.
func put[K comparable](byName map[string]map[K]int64, name string, key K, until time.Time) {
	if byName[name] == nil {
		byName[name] = make(map[K]int64)
	}
	byName[name][key] = max(byName[name][key], statefile.Wall(until).UnixMilli())
}
