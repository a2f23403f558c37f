//go:build linux

// Dnsgate refuses outbound TCP and UDP to some ports, but for the addresses of the names in
// a file. It is a name server: point the clients at it, and it admits each address before
// they get it.
//
// It changes the firewall of the network namespace that it runs in:
//
//	printf 'example.com\n*.example.org  # and all beneath it\n' > names.txt
//	sudo dnsgate -names names.txt -upstream 192.0.2.53:53 -listen 127.0.0.1:53 -guard 443
//
// It closes the ports first, and prints "ready" once it admits the names. To guard the
// machines behind a gateway as well, listen where they can reach it, and add
// -gateway eth1 -clients 10.0.0.0/24. A later start without -gateway leaves their ports
// closed to every address.
//
// An open connection lasts for as long as its name is listed, across restarts too. With -cut
// it ends when its address expires. A bad edit of the file is logged, and the last good list
// stays in force. The rules stay when the program ends: "dnsgate -remove" opens the ports again.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cidrwatch/cidrwatch/adapters/dns"
	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func main() {
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	host, gateway, err := o.guards()
	if err != nil {
		return err
	}
	if o.remove {
		return remove(ctx, host, gateway)
	}
	// Close the ports before anything else can go wrong.
	routed := len(o.gateways) > 0
	if err = host.close(ctx); routed {
		err = errors.Join(err, gateway.close(ctx))
	} else if err == nil { // so no other dnsgate is running
		err = closeOldGateway()
	}
	if err != nil {
		return err
	}
	if o.state == "" {
		o.state = defaultStateFile()
	}
	if err := os.MkdirAll(filepath.Dir(o.state), 0o700); err != nil { // the gate goes on trying to save
		slog.Warn("a restart will forget the answers: give -state a file that can be written", "error", err)
	}

	cfg := dns.GateConfig{
		Names:   file.Watch(file.Config[[]string]{Path: o.names, Decode: dns.ReadNames, Equal: slices.Equal[[]string]}),
		Servers: o.upstreams, Listen: o.listen, Clients: &o.clients, AllowSpecial: o.special,
		ForwardOthers: o.forward, Grace: o.grace, MaxHold: o.hold, StateFile: o.state,
	}
	if !o.cut {
		cfg.InUse = o.inUse
	}
	gate := dns.WatchGate(cfg)
	firewall := watcher.TargetFunc(func(ctx context.Context, access dns.Access) error {
		err := host.apply(ctx, access)
		if routed {
			err = errors.Join(err, gateway.apply(ctx, access))
		}
		return err
	})
	admits := func(access dns.Access, _ string, addr netip.Addr) bool { return access.New.Contains(addr) }
	sync := watcher.Sync(gate.ByConnection(), dns.TrackFunc(gate, firewall, admits), watcher.SyncOptions{Name: "firewall"})
	if sync.WaitReady(ctx) == nil {
		fmt.Println("ready")
	}
	return watcher.Run(ctx, sync)
}

func remove(ctx context.Context, host, gateway guard) error {
	if err := host.remove(ctx); err != nil { // as when a dnsgate is running, which needs the rest
		return err
	}
	errs := []error{gateway.remove(ctx)}
	for _, suffix := range []string{"", ".journal", ".journal.old"} {
		if err := os.Remove(defaultStateFile() + suffix); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
