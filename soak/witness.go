//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// tool runs a program to its end, and returns its output.
func tool(ctx context.Context, input, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := command(ctx, program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(output), nil
}

var elementList = regexp.MustCompile(`elements = \{([^}]*)\}`)

// listed returns the addresses in the sets, as nft prints them.
func listed(ctx context.Context) (addresses, error) {
	ruleset, err := tool(ctx, "", "nft", "list", "ruleset")
	if err != nil {
		return nil, err
	}
	set := addresses{}
	for _, list := range elementList.FindAllStringSubmatch(ruleset, -1) {
		for element := range strings.FieldsSeq(strings.ReplaceAll(list[1], ",", " ")) {
			if addr, err := netip.ParseAddr(element); err == nil {
				set[addr] = true
				continue
			}
			prefix, err := netip.ParsePrefix(element)
			if err != nil || prefix.Addr().BitLen()-prefix.Bits() > 16 {
				return nil, fmt.Errorf("nft lists %s", element)
			}
			set.addPrefix(prefix)
		}
	}
	return set, nil
}

func (set addresses) addPrefix(prefix netip.Prefix) {
	for addr := prefix.Addr(); prefix.Contains(addr); addr = addr.Next() {
		set[addr] = true
	}
}

// serveGuardedPort makes every address of the run a local one, and accepts
// connections until ctx is done.
func serveGuardedPort(ctx context.Context) error {
	const script = `link set lo up
		route add local 10.0.0.0/16 dev lo
		route add local 198.51.100.0/24 dev lo
		route add local 2001:db8::/64 dev lo`
	if _, err := tool(ctx, script, "ip", "-batch", "-"); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint(":", guardedPort))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return nil
}

// connects reports whether a client at the address gets through to the guarded port.
func connects(ctx context.Context, from netip.Addr) (bool, error) {
	to := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if from.Is6() {
		to = netip.IPv6Loopback()
	}
	dialer := net.Dialer{
		LocalAddr: &net.TCPAddr{IP: from.AsSlice()},
		Control: func(_, _ string, raw syscall.RawConn) (err error) {
			if rawErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_FREEBIND, 1) }); rawErr != nil {
				return rawErr
			}
			return err
		},
	}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(to, guardedPort).String())
	switch {
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET):
		return false, nil
	case err != nil:
		return false, err
	}
	return true, conn.Close()
}
