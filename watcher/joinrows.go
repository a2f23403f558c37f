package watcher

import (
	"github.com/cidrwatch/cidrwatch/internal/compact"
)

// JoinRows pairs each row of left with the row of right that ref names, and returns a
// watcher of f applied to each pair, by left's keys. A row whose partner is absent has
// no pair. An error from f ends it, and names the key.
//
// It catches up with its inputs, so it emits no pair of rows that never stood together.
// When a branch is slow, a pair that is gone is removed without waiting for it, and one
// that is new or changed waits.
// A change to a row of right costs the rows that name it.
//
//	left   ─{u:m v:n}────────────{u:n}─────────────
//	right  ─{m:1}──────{n:2}────────────────{-n}───
//	out    ─{u:(m,1)}──{v:(n,2)}─{u:(n,2)}──{-u -v}
func JoinRows[K, R comparable, V, W, U any](
	left Watcher[Delta[K, V]], right Watcher[Delta[R, W]],
	ref func(key K, row V) R, f func(key K, row V, partner W) (U, error),
) Watcher[Delta[K, U]] {
	return New("join rows", func(s *Stage[Delta[K, U]]) error {
		j := &join[K, R, V, W, U]{stage: s, f: f}
		j.catchUp = s.CatchUp(j.step)
		heard := hearing(2)
		request := func(input int) {
			if heard(input) {
				j.catchUp.Request()
			}
		}
		Follow(s, "left", left, func(d Delta[K, V]) error {
			request(0)
			return track(&j.left, d, func(key K, row V) (referrer[R, V], error) {
				return referrer[R, V]{ref(key, row), row}, nil
			}, j.leftChanged)
		})
		Follow(s, "right", right, func(d Delta[R, W]) error {
			request(1)
			return track(&j.right, d, unchanged, j.rightChanged)
		})
		return nil
	})
}

// referrer is a row of the left side.
type referrer[R comparable, V any] struct {
	ref R
	row V
}

type join[K, R comparable, V, W, U any] struct {
	stage   *Stage[Delta[K, U]]
	catchUp *CatchUp
	f       func(K, V, W) (U, error)

	left      compact.Map[K, referrer[R, V]]
	right     compact.Map[R, W]
	referrers compact.Multi[R, K]

	touched compact.Map[K, struct{}] // the keys that have changed since the last step that emitted
	waiting compact.Map[K, struct{}] // those with a pair that waits for StepCommit
	started bool
}

func (j *join[K, R, V, W, U]) leftChanged(c rowChange[K, referrer[R, V]]) {
	moved := c.had != c.has || c.old.ref != c.new.ref
	if moved && c.had {
		j.referrers.Delete(c.old.ref, c.key)
	}
	if moved && c.has {
		j.referrers.Add(c.new.ref, c.key)
	}
	j.touched.Set(c.key, struct{}{})
}

func (j *join[K, R, V, W, U]) rightChanged(c rowChange[R, W]) {
	for key := range j.referrers.Values(c.key) {
		j.touched.Set(key, struct{}{})
	}
}

func (j *join[K, R, V, W, U]) step(step Step) (err error) {
	if step == StepWait || step == StepRevoke && !j.started {
		return nil
	}
	d := Delta[K, U]{Changed: make(map[K]U)}
	for key := range j.touched.Take() {
		if r, ok := j.left.Get(key); ok && j.right.Has(r.ref) {
			j.waiting.Set(key, struct{}{})
		} else {
			j.waiting.Delete(key)
			d.Removed = append(d.Removed, key) // Emit drops those it never sent
		}
	}
	if step == StepCommit {
		for key := range j.waiting.Take() {
			r := j.left.At(key)
			if d.Changed[key], err = j.f(key, r.row, j.right.At(r.ref)); err != nil {
				return prefixed(subjectOf(nil, key), err)
			}
		}
	} else if j.waiting.Len() == 0 {
		j.catchUp.NothingToAdd()
	}
	j.started = true
	j.stage.Emit(d)
	return nil
}
