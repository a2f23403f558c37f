//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"
)

// judgeTransaction checks each address that the kernel has just let in or shut out.
func (s *soak) judgeTransaction(changed addresses) error {
	s.model.timeAdmissions(changed)
	return s.model.judge(changed, false, time.Now())
}

// judgeStandingState catches a subject that goes wrong by writing nothing.
func (s *soak) judgeStandingState() {
	for {
		s.sleep(moment / 2)
		s.check(s.mirror.inspect(func(admitted addresses) error { return s.model.judge(admitted, true, time.Now()) }))
	}
}

// judgeConnections tries clients that should get in, and others, by turns.
func (s *soak) judgeConnections() {
	random := rand.New(rand.NewPCG(s.seed, 1))
	for {
		s.sleep(tick / 5)
		clients := []netip.Addr{poolAddress(random)}
		for addr := range s.model.truth() {
			clients = append(clients, addr)
			break
		}
		for _, client := range clients {
			began := time.Now()
			admitted, err := connects(s.ctx, client)
			s.check(err)
			if err := s.model.judge(addresses{client: admitted}, false, began); err != nil {
				s.check(fmt.Errorf("by a real connection: %w", err))
			}
			s.count(admitted)
		}
	}
}
