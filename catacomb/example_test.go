package catacomb_test

import (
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
