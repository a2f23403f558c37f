package catacomb_test

import (
	"context"
	stderrors "errors"
	"fmt"
	"io/fs"
	"testing"
	"testing/synctest"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/tomb.v2"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// stopWith kills a parent whose Work then returns what result gives.
func stopWith(t *testing.T, result func(*parent) error) error {
	t.Helper()
	p := start(t, "", func(p *parent) error {
		<-p.Dying()
		return result(p)
	})
	return catacomb.Stop(p)
}

func TestTheFirstRealErrorIsTheResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, errFirst, stopWith(t, func(p *parent) error {
			p.Catacomb.Kill(errFirst)
			p.Catacomb.Kill(nil)
			return errSecond
		}))
	})
}

func TestTheResultIsFixedAtDeath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, "", nil)
		require.NoError(t, catacomb.Stop(p))
		p.Catacomb.Kill(errFirst)
		assert.NoError(t, p.Wait())
		assert.NoError(t, p.Err())
	})
}

func TestErrDying(t *testing.T) {
	for name, wrap := range map[string]func(error) error{
		"bare":      func(err error) error { return err },
		"wrapped":   func(err error) error { return fmt.Errorf("loop: %w", err) },
		"traced":    errors.Trace,
		"annotated": func(err error) error { return errors.Annotate(err, "loop") },
		"joined":    func(err error) error { return stderrors.Join(err, err) },
	} {
		bubble(t, "its own is neutral when "+name, func(t *testing.T) {
			assert.NoError(t, stopWith(t, func(p *parent) error { return wrap(p.ErrDying()) }))
		})
		bubble(t, "it hides no real error when "+name, func(t *testing.T) {
			err := stopWith(t, func(p *parent) error { return wrap(stderrors.Join(errFirst, p.ErrDying())) })
			assert.ErrorIs(t, err, errFirst)
		})
		bubble(t, "another's is an error when "+name, func(t *testing.T) {
			other := start(t, "", nil)
			require.NoError(t, catacomb.Stop(other))
			assert.ErrorContains(t, stopWith(t, func(*parent) error { return wrap(other.ErrDying()) }), "another catacomb's")
		})
	}
	bubble(t, "its own while alive is an error", func(t *testing.T) {
		p := start(t, "", func(p *parent) error { return p.ErrDying() })
		assert.ErrorContains(t, p.Wait(), "still alive")
	})
}

func TestKillNeverPanics(t *testing.T) {
	for want, reason := range map[string]func(*parent) error{
		"tomb.ErrStillAlive": func(p *parent) error { return p.Err() },
		"tomb.ErrDying":      func(*parent) error { return tomb.ErrDying },
		"a list":             func(*parent) error { return listError{"a list"} },
	} {
		bubble(t, want, func(t *testing.T) {
			p := start(t, "", nil)
			p.Catacomb.Kill(reason(p))
			assert.ErrorContains(t, p.Wait(), want)
		})
	}
}

// listError cannot be compared with ==.
type listError []string

func (e listError) Error() string { return e[0] }

type key struct{}

func TestContext(t *testing.T) {
	parents := map[string]func(*testing.T) context.Context{
		"a parent that never ends": func(*testing.T) context.Context { return context.Background() },
		"a parent that can end":    (*testing.T).Context,
	}
	for name, parentOf := range parents {
		bubble(t, "its error is a clean stop, with "+name, func(t *testing.T) {
			p := start(t, "", func(p *parent) error {
				ctx := p.Context(parentOf(t))
				<-ctx.Done()
				return fmt.Errorf("dial: %w", ctx.Err())
			})
			synctest.Wait()
			assert.NoError(t, catacomb.Stop(p))
		})
		bubble(t, "it gives the reason and the values, with "+name, func(t *testing.T) {
			p := start(t, "", nil)
			early := p.Context(context.WithValue(parentOf(t), key{}, "value"))
			derived, cancel := context.WithCancel(early)
			defer cancel()
			assert.NoError(t, early.Err())
			p.Catacomb.Kill(errFirst)
			for _, ctx := range []context.Context{early, derived, p.Context(parentOf(t))} {
				assert.ErrorIs(t, ctx.Err(), context.Canceled)
				assert.Equal(t, errFirst, context.Cause(ctx))
			}
			assert.Equal(t, "value", early.Value(key{}))
			assert.Equal(t, errFirst, p.Wait())
		})
	}
	bubble(t, "an unrelated cancellation is a failure", func(t *testing.T) {
		assert.ErrorIs(t, stopWith(t, func(*parent) error { return context.Canceled }), context.Canceled)
	})
	bubble(t, "so is one from its parent", func(t *testing.T) {
		outer, cancel := context.WithCancel(t.Context())
		p := start(t, "", func(p *parent) error {
			ctx := p.Context(outer)
			<-ctx.Done()
			return ctx.Err()
		})
		cancel()
		assert.ErrorIs(t, p.Wait(), context.Canceled)
	})
	bubble(t, "so is a deadline", func(t *testing.T) {
		assert.ErrorIs(t, stopWith(t, func(p *parent) error {
			return stderrors.Join(p.Context(t.Context()).Err(), context.DeadlineExceeded)
		}), context.DeadlineExceeded)
	})
}

// panicker panics in the method of the given name.
type panicker struct {
	*child
	in string
}

func (p panicker) Kill() {
	p.child.Kill()
	if p.in == "Kill" {
		panic(errFirst)
	}
}

func (p panicker) Wait() error {
	if p.in == "Wait" {
		panic(errFirst)
	}
	return p.child.Wait()
}

func TestAPanicIsAnError(t *testing.T) {
	check := func(t *testing.T, err error, function string) {
		t.Helper()
		var panicked *catacomb.PanicError
		require.ErrorAs(t, err, &panicked)
		assert.ErrorIs(t, err, errFirst)
		assert.Contains(t, string(panicked.Stack), function)
		assert.ErrorContains(t, err, function)
	}
	bubble(t, "in Work", func(t *testing.T) {
		check(t, start(t, "", func(*parent) error { panic(errFirst) }, newChild()).Wait(), "TestAPanicIsAnError")
	})
	for _, method := range []string{"Kill", "Wait"} {
		bubble(t, "in a child's "+method, func(t *testing.T) {
			check(t, catacomb.Stop(start(t, "", nil, panicker{newChild(), method})), "panicker."+method)
			check(t, catacomb.Stop(panicker{newChild(), method}), "panicker."+method)
		})
	}
	bubble(t, "even with ErrDying", func(t *testing.T) {
		assert.ErrorAs(t, stopWith(t, func(p *parent) error { panic(p.ErrDying()) }), new(*catacomb.PanicError))
	})
	bubble(t, "with a value that is no error", func(t *testing.T) {
		var panicked *catacomb.PanicError
		require.ErrorAs(t, catacomb.Try(func() error { panic(42) }), &panicked)
		assert.Equal(t, 42, panicked.Value)
	})
}

func TestANilPointerAsAnErrorIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChild()
		c.stopErr = (*fs.PathError)(nil)
		assert.ErrorAs(t, catacomb.Stop(start(t, "", nil, c)), new(*catacomb.PanicError))
		assert.ErrorAs(t, start(t, "", func(*parent) error { return c.stopErr }).Wait(), new(*catacomb.PanicError))
	})
}
