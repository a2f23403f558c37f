package catacomb

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// Trouble is a fault that a worker is outliving.
type Trouble struct {
	// Source names the worker. From [Report.AllTroubles] it is the path to
	// the worker, as in "egress: overrides[0]: file nat.txt".
	Source string

	// Subject names the part that is affected, such as one key. It is empty
	// when the worker as a whole is out of date.
	Subject string

	// Err is the latest error.
	Err error

	// Since is when the trouble began.
	Since time.Time
}

// String returns the source, the subject and the error on one line.
func (t Trouble) String() string {
	return joinNames(t.Source, t.Subject, errorText(t.Err))
}

type troubleJSON struct {
	Source  string    `json:"source,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Error   string    `json:"error"`
	Since   time.Time `json:"since"`
}

// MarshalJSON writes the error as its text.
func (t Trouble) MarshalJSON() ([]byte, error) {
	return json.Marshal(troubleJSON{t.Source, t.Subject, errorText(t.Err), t.Since})
}

// UnmarshalJSON reads what MarshalJSON wrote. The error keeps only its text.
func (t *Trouble) UnmarshalJSON(data []byte) error {
	var j troubleJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	}
	*t = Trouble{Source: j.Source, Subject: j.Subject, Err: errors.New(j.Error), Since: j.Since}
	return nil
}

// SetTrouble records that the subject is in trouble or, if err is nil, that it
// has recovered. The empty subject is the worker as a whole. Further errors for
// a subject replace the error and keep the time. Each change is logged to
// [slog.Default].
func (c *Catacomb) SetTrouble(subject string, err error) {
	c.SetTroubleSince(subject, err, time.Time{})
}

// SetTroubleSince is SetTrouble for trouble that began earlier, such as before
// the process started. Of several times for one subject, the earliest stands.
func (c *Catacomb) SetTroubleSince(subject string, err error, since time.Time) {
	c.mu.Lock()
	name := c.name
	before, changed := c.troubles.set(subject, err, since)
	c.mu.Unlock()
	if !changed {
		return
	}

	log := slog.With("source", name)
	if subject != "" {
		log = log.With("subject", subject)
	}
	if err == nil {
		log.Info("recovered", "after", time.Since(before.Since))
	} else if errorText(err) != errorText(before.Err) {
		log.Warn("in trouble", "error", errorText(err))
	}
}

// NotifyTrouble signals ch whenever the troubles in the catacomb's tree may
// have changed, and at once if there are any, until ctx is done. It never
// blocks on ch, which needs a buffer of one.
func (c *Catacomb) NotifyTrouble(ctx context.Context, ch chan<- struct{}) {
	c.mu.Lock()
	c.troubles.listen(ctx, ch)
	children := slices.Collect(maps.Values(c.children))
	c.mu.Unlock()
	for _, w := range children {
		NotifyTrouble(ctx, w, ch)
	}
}

// NotifyTrouble is [Catacomb.NotifyTrouble] for the tree of any worker. A
// worker that is not a [Reporter] has no troubles to tell of.
func NotifyTrouble(ctx context.Context, w Worker, ch chan<- struct{}) {
	_ = Try(func() error { // a broken worker fails its owner through Kill and Wait
		if r, ok := reporterOf(w); ok {
			r.NotifyTrouble(ctx, ch)
		}
		return nil
	})
}

// troubles holds the troubles of one catacomb, and who wants to hear of them.
type troubles struct {
	bySubject map[string]Trouble
	listeners map[chan<- struct{}]context.Context
}

func (t *troubles) set(subject string, err error, since time.Time) (before Trouble, changed bool) {
	before, had := t.bySubject[subject]
	if err == nil {
		if !had {
			return before, false
		}
		delete(t.bySubject, subject)
	} else {
		if since.IsZero() {
			since = time.Now()
		}
		if had && before.Since.Before(since) {
			since = before.Since
		}
		if t.bySubject == nil {
			t.bySubject = make(map[string]Trouble)
		}
		t.bySubject[subject] = Trouble{Subject: subject, Err: err, Since: since}
	}
	t.notify()
	return before, true
}

func (t *troubles) list(source string) []Trouble {
	var list []Trouble
	for _, subject := range slices.Sorted(maps.Keys(t.bySubject)) {
		trouble := t.bySubject[subject]
		trouble.Source = source
		list = append(list, trouble)
	}
	return list
}

func (t *troubles) listen(ctx context.Context, ch chan<- struct{}) {
	if t.listeners == nil {
		t.listeners = make(map[chan<- struct{}]context.Context)
	}
	t.prune()
	t.listeners[ch] = ctx
	if len(t.bySubject) > 0 {
		signal(ch)
	}
}

func (t *troubles) passListenersTo(w Worker) {
	t.prune()
	for ch, ctx := range t.listeners {
		NotifyTrouble(ctx, w, ch)
	}
}

func (t *troubles) notify() {
	t.prune()
	for ch := range t.listeners {
		signal(ch)
	}
}

func (t *troubles) prune() {
	maps.DeleteFunc(t.listeners, func(_ chan<- struct{}, ctx context.Context) bool { return ctx.Err() != nil })
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
