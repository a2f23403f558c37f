// Command database keeps PostgreSQL's host rules equal to a fleet.
//
//	database -fleet fleet.json -nat nat.txt -out $PGDATA/pg_hba.conf pg_ctl reload
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func main() {
	fleet := flag.String("fleet", "fleet.json", "the units and their addresses")
	nat := flag.String("nat", "nat.txt", "CIDRs that stand in for those addresses, if any")
	out := flag.String("out", "", "the pg_hba.conf to replace")
	grace := flag.Duration("grace", time.Minute, "how long an address stays after it has left")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *fleet, *nat, *out, *grace, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, fleetPath, natPath, out string, grace time.Duration, reload []string) error {
	if len(reload) == 0 {
		return errors.New("give the reload command after the flags, such as: pg_ctl reload")
	}
	hba, err := file.NewTarget(file.TargetConfig[setutil.Set]{
		Path: out, Render: render, Reload: file.Command(reload[0], reload[1:]...),
	})
	if err != nil {
		return err
	}
	fleet := file.Watch(file.Config[map[string]egress.Unit]{Path: fleetPath, Decode: decode})
	nat := file.WatchList(natPath)
	seen, err := egress.New(egress.Config{
		Units:     watcher.Diff(fleet, egress.Unit.Equal),
		Overrides: []watcher.Watcher[setutil.Set]{nat},
	})
	if err != nil {
		return err
	}
	allowed, err := egress.Shape(egress.ShapeConfig{Inputs: []watcher.Watcher[setutil.Set]{seen}, Linger: grace})
	if err != nil {
		return err
	}
	return watcher.Run(ctx, watcher.Sync(allowed, hba, watcher.SyncOptions{Name: "pg_hba"}))
}

// decode reads {"web/0": {"addresses": ["192.0.2.10"]}, ...}.
func decode(r io.Reader) (units map[string]egress.Unit, err error) {
	d := json.NewDecoder(r)
	d.DisallowUnknownFields() // a misspelt field would otherwise drop its unit's addresses
	err = d.Decode(&units)
	return units, err
}

// render writes the whole file. PostgreSQL refuses a client that matches no line.
func render(set setutil.Set, _ []byte) ([]byte, error) {
	rules := []byte("local all all peer\n")
	for cidr := range set.All() {
		rules = fmt.Appendf(rules, "host all all %s scram-sha-256\n", cidr)
	}
	return rules, nil
}
