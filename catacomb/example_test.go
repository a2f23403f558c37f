package catacomb_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/cidrwatch/cidrwatch/catacomb"
)

// Service is a worker that owns others.
type Service struct{ catacomb catacomb.Catacomb }

func NewService(name string, children ...catacomb.Worker) (*Service, error) {
	s := new(Service)
	err := catacomb.Invoke(catacomb.Plan{Name: name, Site: &s.catacomb, Work: s.loop, Init: children})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Service) loop() error {
	<-s.catacomb.Dying() // a real loop selects on its work too
	return s.catacomb.ErrDying()
}

func (s *Service) Kill()       { s.catacomb.Kill(nil) }
func (s *Service) Wait() error { return s.catacomb.Wait() }

// These two let reports reach inside it.
func (s *Service) Report() catacomb.Report { return s.catacomb.Report() }

func (s *Service) NotifyTrouble(ctx context.Context, ch chan<- struct{}) {
	s.catacomb.NotifyTrouble(ctx, ch)
}

// Trouble anywhere in a tree can be read at its root.
func ExampleInspect() {
	cache, _ := NewService("cache")
	root, _ := NewService("root", cache)
	defer root.Kill()

	cache.catacomb.SetTrouble("", errors.New("the origin is down"))
	fmt.Println(catacomb.Inspect(root).AllTroubles())
	// Output: [root: cache: the origin is down]
}

// A child's failure stops the whole tree, and the root says why.
func Example() {
	database, _ := NewService("database")
	cache, _ := NewService("cache")
	root, _ := NewService("root", database, cache)

	database.catacomb.Kill(errors.New("the disk is full"))
	fmt.Println("root:", root.Wait())
	fmt.Println("cache:", cache.Wait())
	// Output:
	// root: the disk is full
	// cache: <nil>
}
