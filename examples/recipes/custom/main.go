// Command custom joins a source and a target of its own: a registry that
// streams JSON over TCP, and a firewall that is driven by a command.
//
//	custom HOST:PORT COMMAND
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/juju/collections/set"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: custom HOST:PORT COMMAND")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], firewall(os.Args[2]))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, registry string, fw firewall) error {
	allowed, err := egress.New(egress.Config{Units: watchRegistry(registry)})
	if err != nil {
		return err
	}
	return watcher.Run(ctx, watcher.Sync(allowed, fw, watcher.SyncOptions{Name: "firewall"}))
}

type units = watcher.Delta[string, egress.Unit]

// watchRegistry follows a server that sends every unit, and then each change:
// {"changed": {"web/0": {"addresses": ["192.0.2.10"]}}, "removed": ["web/1"]}.
func watchRegistry(addr string) watcher.Watcher[units] {
	follow := func(ctx context.Context, s *watcher.Stage[units]) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() }) // ctx is done on a Kill, and once we return
		for stream := json.NewDecoder(conn); ; {
			var change units // a new one each time: an event is never modified
			if err := stream.Decode(&change); err != nil {
				return err
			}
			s.Emit(change)
		}
	}
	return watcher.Restart("registry", func() (watcher.Watcher[units], error) {
		return watcher.Func("connection", follow), nil
	}, watcher.Backoff{})
}

// firewall is a command that takes "list", "allow CIDR" and "revoke CIDR", and
// refuses whoever is not listed.
type firewall string

// Apply compares with what is installed, and allows before it revokes.
func (f firewall) Apply(ctx context.Context, allowed setutil.Set) error {
	list, err := exec.CommandContext(ctx, string(f), "list").Output()
	if err != nil {
		return fmt.Errorf("listing the rules: %w", err)
	}
	have, want := set.NewStrings(strings.Fields(string(list))...), allowed.StringSet()
	for _, cidr := range want.Difference(have).SortedValues() {
		if err := file.Command(string(f), "allow", cidr)(ctx); err != nil {
			return err
		}
	}
	for _, cidr := range have.Difference(want).SortedValues() {
		if err := file.Command(string(f), "revoke", cidr)(ctx); err != nil {
			return err
		}
	}
	return nil
}
