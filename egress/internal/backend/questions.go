package backend

import (
	"cmp"
	"context"
	"iter"

	"github.com/juju/errors"

	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// maxQuestions is how many units the backend is asked about at one time.
const maxQuestions = 8

// questions holds a unitTable's questions that wait. They are asked by tasks, outside the
// stage's handlers, so that no event waits for an answer.
type questions struct {
	queue []*question
	tasks int
	open  compact.Map[*batch, struct{}]
}

// question is one about a unit's machine and address. A unit has one out at most, so
// its answers come in order.
type question struct {
	member  *member
	batch   *batch // nil once it is answered or withdrawn
	notices int    // the unitTable's count when it was asked
}

// batch is the questions that one event led to. Their answers make one event.
type batch struct {
	members    []*member
	unanswered int
	awaited    bool   // by the first event
	release    func() // ends its hold, if it has one
}

// askAbout asks about the units, but for those that are to be asked about already.
func (r *unitTable) askAbout(units iter.Seq[string], awaited bool) {
	b := &batch{awaited: awaited}
	for name := range units {
		if m := r.members.At(name); m.queued == nil {
			m.queued, m.entry, b.members = &question{member: m, batch: b}, cmp.Or(m.entry, b), append(b.members, m)
			if b.unanswered++; m.asked == nil {
				r.enqueue(m.queued)
			}
		}
	}
	if b.unanswered == 0 {
		return
	}
	if awaited {
		r.awaited++
	}
	r.asking.open.Set(b, struct{}{})
}

// awaitAnswers makes the joins downstream wait for the questions that are open, and reports
// whether there are any. It is not a handler.
func (r *unitTable) awaitAnswers() (open bool) {
	r.stage.Do(func() error {
		for b := range r.asking.open.Keys() {
			if open = true; b.release == nil {
				b.release = r.stage.Hold()
			}
		}
		return nil
	})
	return open
}

func (r *unitTable) enqueue(q *question) {
	r.asking.queue = append(r.asking.queue, q)
	if r.asking.tasks < maxQuestions {
		r.asking.tasks++
		r.stage.Go(r.work)
	}
}

// work is a task that asks questions until there are none.
func (r *unitTable) work(ctx context.Context) error {
	var (
		q       *question
		address string
		err     error
	)
	next := func() error {
		if q != nil {
			r.finish(q, address, err)
		}
		q = r.dequeue()
		return nil
	}
	for r.stage.Do(next) && q != nil {
		if address, err = r.ask(ctx, q); err != nil && !absent(err) {
			return errors.Annotate(err, "unit "+q.member.name)
		}
	}
	return nil
}

// dequeue returns the next question, or else nil and counts the task out.
func (r *unitTable) dequeue() *question {
	for a := &r.asking; len(a.queue) > 0; {
		q := a.queue[0]
		if a.queue[0], a.queue = nil, a.queue[1:]; q.batch != nil {
			q.member.queued, q.member.asked, q.notices = nil, q, r.notices
			return q
		}
	}
	r.asking.queue = nil
	r.asking.tasks--
	return nil
}

// ask is not a handler. It watches the unit's machine before it reads the address, so
// that no change falls between the two.
func (r *unitTable) ask(ctx context.Context, q *question) (address string, err error) {
	name := q.member.name
	defer deadline(r.stage, r.Timeout, "unit "+name).Stop()
	id, err := r.Backend.UnitMachine(ctx, name)
	if err == nil && id == "" {
		err = errors.NotAssigned
	}
	if err != nil {
		id = ""
	}
	if err := cmp.Or(err, r.moveTo(ctx, q, id)); err != nil {
		return "", err
	}
	return r.Backend.UnitAddress(ctx, name)
}

func (r *unitTable) finish(q *question, address string, err error) {
	m := q.member
	if q.batch != nil {
		r.answer(m, address, err)
	}
	if m.asked = nil; m.queued != nil {
		r.enqueue(m.queued)
	}
	if r.close(q) {
		r.emit()
	}
}

// withdraw drops the questions about a unit, whose answers no longer matter. The caller
// emits.
func (r *unitTable) withdraw(m *member) {
	r.close(m.asked)
	r.close(m.queued)
	m.queued = nil
}

// close counts a question as done. If it was the last of its batch, it writes their
// units and reports true.
func (r *unitTable) close(q *question) bool {
	if q == nil || q.batch == nil {
		return false
	}
	b := q.batch
	q.batch = nil
	if b.unanswered--; b.unanswered > 0 {
		return false
	}
	r.asking.open.Delete(b)
	for _, m := range b.members {
		r.write(m)
	}
	if b.members = nil; b.awaited {
		r.awaited--
	}
	if b.release != nil {
		r.releases = append(r.releases, b.release)
	}
	return true
}

func absent(err error) bool {
	return errors.Is(err, errors.NotFound) || errors.Is(err, errors.NotAssigned) || errors.Is(err, errors.NotProvisioned)
}
