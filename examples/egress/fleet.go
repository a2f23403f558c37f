package main

import (
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cidrwatch/cidrwatch/egress"
)

// maxAddresses bounds a fleet. The size of the file does not, since an alias or a
// machine's name stands for a whole list.
const maxAddresses = 1 << 22

// readFleet returns the units of a fleet file, each with the addresses that count
// for it. It walks the YAML nodes, which JSON gives too, so that every error can
// name its line.
func readFleet(r io.Reader) (map[string]egress.Unit, error) {
	root, err := readDocument(r)
	if err != nil {
		return nil, err
	}
	f := fleet{machines: make(map[string][]netip.Addr), units: make(map[string]egress.Unit)}
	err = readFields(root, "the fleet", map[string]func(*yaml.Node) error{
		"machines": func(n *yaml.Node) error { return readEntries(n, "machines", f.readMachine) },
		"units":    func(n *yaml.Node) error { return readEntries(n, "units", f.readUnit) },
	})
	if err != nil {
		return nil, err
	}

	for _, p := range f.placements {
		addrs, known := f.machines[p.machine.Value]
		if !known {
			// No error: a unit may arrive before its machine.
			slog.Warn("the fleet has no such machine", "line", p.machine.Line, "unit", p.unit, "machine", p.machine.Value)
		}
		if err := f.count(p.machine, len(addrs)); err != nil {
			return nil, err
		}
		f.units[p.unit] = egress.Unit{Addresses: addrs}
	}
	return f.units, nil
}

type fleet struct {
	machines   map[string][]netip.Addr
	units      map[string]egress.Unit
	placements []placement
	addresses  int
}

// placement is a unit that takes its machine's addresses.
type placement struct {
	unit    string
	machine *yaml.Node
}

func (f *fleet) readMachine(name, body *yaml.Node) error {
	var addrs []netip.Addr
	err := readFields(body, fmt.Sprintf("machine %q", name.Value), map[string]func(*yaml.Node) error{
		"addresses": f.readAddressesTo(&addrs),
	})
	f.machines[name.Value] = addrs
	return err
}

func (f *fleet) readUnit(name, body *yaml.Node) error {
	var unit egress.Unit
	var machine *yaml.Node
	err := readFields(body, fmt.Sprintf("unit %q", name.Value), map[string]func(*yaml.Node) error{
		"addresses": f.readAddressesTo(&unit.Addresses),
		"machine": func(n *yaml.Node) error {
			if n.Kind != yaml.ScalarNode {
				return errorAt(n, "machine must be one name")
			}
			machine = n
			return nil
		},
	})
	f.units[name.Value] = unit
	if machine != nil && machine.Value != "" && len(unit.Addresses) == 0 {
		f.placements = append(f.placements, placement{name.Value, machine})
	}
	return err
}

func (f *fleet) readAddressesTo(addrs *[]netip.Addr) func(*yaml.Node) error {
	return func(list *yaml.Node) error {
		if list.Kind != yaml.SequenceNode {
			return errorAt(list, "addresses must be a list, such as [192.0.2.10]")
		}
		for _, item := range list.Content {
			if item = followAlias(item); item.Kind != yaml.ScalarNode {
				return errorAt(item, "not an address; one that ends in a colon needs quotes")
			}
			if strings.Contains(item.Value, "/") {
				return errorAt(item, "%q must be a single address; CIDRs belong in an override", item.Value)
			}
			addr, err := netip.ParseAddr(strings.TrimSpace(item.Value))
			if err != nil {
				return errorAt(item, "%w", err)
			}
			*addrs = append(*addrs, addr)
		}
		return f.count(list, len(list.Content))
	}
}

func (f *fleet) count(at *yaml.Node, addresses int) error {
	if f.addresses += addresses; f.addresses > maxAddresses {
		return errorAt(at, "the fleet has more than %d addresses, counting each use", maxAddresses)
	}
	return nil
}
