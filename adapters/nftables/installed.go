//go:build linux

package nftables

import (
	"context"
	"math/bits"

	nft "github.com/google/nftables"
	"github.com/juju/errors"
	"golang.org/x/sys/unix"

	"github.com/cidrwatch/cidrwatch/setutil"
)

// installed is the kernel's state, as far as it matters to the next write.
type installed struct {
	set       setutil.Set // the addresses in both sets
	irregular [2]bool     // by family: the elements are not those that we would write
	repairs   []repair    // what the table, the sets and the guard need, in order
	dormant   bool
}

// repair adds its part to a transaction.
type repair func(*nft.Conn) error

func (t *Target) read(ctx context.Context) (have installed, err error) {
	err = t.connected(ctx, func(conn *nft.Conn) error {
		if err := t.readTable(conn, &have); err != nil {
			return errors.Annotate(err, "reading the table")
		}
		if err := t.readSets(conn, &have); err != nil {
			return err
		}
		mend, err := t.guard.check(conn)
		if mend != nil {
			have.repairs = append(have.repairs, mend)
		}
		return err
	})
	return have, err
}

func (t *Target) readTable(conn *nft.Conn, have *installed) error {
	table, err := conn.ListTableOfFamily(t.table.Name, t.table.Family)
	switch {
	case errors.Is(err, unix.ENOENT):
		// Adding a table that exists would reset its flags, so it is not done always.
		have.repairs = append(have.repairs, func(conn *nft.Conn) error {
			conn.AddTable(t.table)
			return nil
		})
	case err != nil:
		return err
	default:
		// The library reads these big-endian flags in the machine's byte order.
		have.dormant = (table.Flags|bits.ReverseBytes32(table.Flags))&unix.NFT_TABLE_F_DORMANT != 0
	}
	return nil
}

func (t *Target) readSets(conn *nft.Conn, have *installed) error {
	for i, f := range t.families {
		exists, err := f.exists(conn)
		if err != nil {
			return err
		}
		if !exists {
			have.repairs = append(have.repairs, func(conn *nft.Conn) error { return conn.AddSet(f.set, nil) })
			continue
		}
		elements, err := conn.GetSetElements(f.set)
		if err != nil {
			return errors.Annotatef(err, "reading set %s", f.set.Name)
		}
		set, regular := decode(elements)
		have.set, have.irregular[i] = have.set.Union(f.of(set)), !regular
	}
	return nil
}
