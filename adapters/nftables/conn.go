//go:build linux

package nftables

import (
	"context"
	"fmt"
	"os"
	"time"

	nft "github.com/google/nftables"
	"github.com/juju/errors"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// socketBuffer is a limit and not an allocation. A whole transaction must fit the
// write buffer, and all the answers to it the read buffer.
const socketBuffer = 256 << 20

// connected calls use with a socket of its own, so that no answer left over from
// a failure is taken for the next one. The socket fails once ctx is done.
func (t *Target) connected(ctx context.Context, use func(*nft.Conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var socket *netlink.Conn
	options := []nft.ConnOption{nft.AsLasting(), nft.WithSockOptions(func(c *netlink.Conn) error {
		socket = c
		return nil
	})}
	if t.namespace != "" {
		ns, err := os.Open(t.namespace)
		if err != nil {
			return errors.Annotate(err, "network namespace")
		}
		defer ns.Close() //nolint:errcheck // it is only read
		if ns.Fd() == 0 {
			// The library takes descriptor 0 to mean the namespace of the process.
			return t.connected(ctx, use)
		}
		options = append(options, nft.WithNetNSFd(int(ns.Fd())))
	}
	conn, err := nft.New(options...)
	if err != nil {
		if t.namespace != "" {
			return errors.Annotatef(err, "entering network namespace %s, which needs CAP_SYS_ADMIN", t.namespace)
		}
		return errors.Annotate(err, "opening a netlink socket")
	}
	defer conn.CloseLasting() //nolint:errcheck // the kernel has answered by then
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })()

	if err = tune(socket, t.buffer); err == nil {
		err = use(conn)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w (it needs CAP_NET_ADMIN, and a table that no other process owns)", err)
	}
	return err
}

func tune(socket *netlink.Conn, buffer int) error {
	for _, err := range []error{
		socket.SetWriteBuffer(buffer),
		socket.SetReadBuffer(buffer),
		socket.SetOption(netlink.CapAcknowledge, true), // an error need not quote its request
		askForLargeReplies(socket),
	} {
		if err != nil {
			return errors.Annotate(err, "setting up the netlink socket")
		}
	}
	return nil
}

// askForLargeReplies makes a large set several times quicker to read. The kernel
// walks a set from its start for each reply, and sizes its replies by the largest
// read that the socket has seen, up to 32 KiB. The library reads one page.
func askForLargeReplies(socket *netlink.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	ping := netlink.Message{Header: netlink.Header{Type: netlink.Noop, Flags: netlink.Request | netlink.Acknowledge}}
	if _, err := socket.Send(ping); err != nil {
		return err
	}
	var readErr error
	err = raw.Read(func(fd uintptr) bool {
		_, readErr = unix.Read(int(fd), make([]byte, 32<<10))
		return !errors.Is(readErr, unix.EAGAIN) && !errors.Is(readErr, unix.EINTR)
	})
	if err != nil {
		return err
	}
	return readErr
}

// commit sends the transaction, if it holds anything.
func commit(conn *nft.Conn) error {
	err := conn.Flush()
	// The library joins an error for each message, which may be hundreds.
	var errno unix.Errno
	if !errors.As(err, &errno) {
		return err
	}
	switch errno {
	case unix.EMSGSIZE:
		return fmt.Errorf("the transaction does not fit the socket's buffer (raise net.core.wmem_max): %w", errno)
	case unix.ENOBUFS:
		return fmt.Errorf("the kernel's answer does not fit the socket's buffer (raise net.core.rmem_max): %w", errno)
	case unix.EBUSY:
		return fmt.Errorf("another rule uses the sets or the chain: %w", errno)
	case unix.ENFILE:
		return fmt.Errorf("a set was declared with too small a size: %w", errno)
	}
	return fmt.Errorf("the kernel refused the transaction: %w", errno)
}
