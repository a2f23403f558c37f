package etcd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/juju/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/cidrwatch/cidrwatch/watcher"
)

var (
	errClosed      = errors.New("the etcd client is closed")
	errUnreachable = errors.New("etcd is out of reach, slow or without a leader")
	errOvertaken   = errors.New("another writer came in between")
)

func invalid(format string, args ...any) error {
	return errors.NewNotValid(nil, "etcd: "+fmt.Sprintf(format, args...))
}

func validateKey(client *clientv3.Client, key string) error {
	switch {
	case client == nil:
		return invalid("Client is nil")
	case strings.HasPrefix(fmt.Sprintf("%T", client.KV), "*namespace."):
		// It would list inside the namespace, and watch outside it.
		return invalid("Client is wrapped in a namespace: use a plain one, and start the key with the namespace")
	case key == "":
		return invalid("Key is empty")
	}
	return nil
}

func validatePrefix(client *clientv3.Client, prefix string) error {
	if !strings.HasSuffix(prefix, "/") {
		return invalid("Prefix %q must end in a slash, or it would take in its neighbours", prefix)
	}
	return validateKey(client, prefix)
}

func validateTTL(ttl time.Duration) error {
	if ttl < 2*time.Second || ttl%time.Second != 0 {
		return invalid("TTL %s must be whole seconds, and at least two", ttl)
	}
	return nil
}

// within is call with a time limit.
func within(ctx context.Context, limit time.Duration, client *clientv3.Client, key string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx, client, key, do)
}

// call runs do, which makes requests about key, and explains its error.
func call(ctx context.Context, client *clientv3.Client, key string, do func(context.Context) error) error {
	ctx = clientv3.WithRequireLeader(ctx)
	if err := checkToken(ctx, client, key); err != nil {
		return err
	}
	err := do(ctx)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errNoContact) {
		// The client gives only the deadline, whatever kept it from connecting.
		if cause := dialError(ctx, client); cause != nil {
			err = fmt.Errorf("%w: %w", err, cause)
		}
	}
	return explain(client, err)
}

// explain turns the error of a call to etcd into one for the retry loop.
func explain(client *clientv3.Client, err error) error {
	switch {
	case err == nil:
		return nil
	case client.Ctx().Err() != nil:
		return watcher.Permanent(errClosed)
	}
	// Left alone, gRPC waits up to two minutes between dials, which is longer than a
	// lease lasts once etcd is back. The caller's own back-off sets the pace instead.
	client.ActiveConnection().ResetConnectBackoff()
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errUnreachable) {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	return err
}

// dialError says why the client has no connection, if its last attempt failed. Other
// requests wait for one, and so tell the cause only when their own time is up.
func dialError(ctx context.Context, client *clientv3.Client) error {
	conn := client.ActiveConnection()
	if conn.GetState() != connectivity.TransientFailure {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, err := pb.NewMaintenanceClient(conn).Status(ctx, new(pb.StatusRequest), grpc.WaitForReady(false))
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", errNoContact, status.Convert(err).Message())
}

// unchanged is the condition that key was last changed at the given revision, which
// is zero for a key that is missing.
func unchanged(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

// commit runs ops as one transaction if the condition holds, and returns the new revision.
func commit(ctx context.Context, client *clientv3.Client, condition clientv3.Cmp, ops ...clientv3.Op) (int64, error) {
	response, err := client.Txn(ctx).If(condition).Then(ops...).Commit()
	if err != nil {
		return 0, err
	}
	if !response.Succeeded {
		return 0, errOvertaken
	}
	return response.Header.Revision, nil
}
