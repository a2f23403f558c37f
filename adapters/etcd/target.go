package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/juju/errors"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// A transaction stays well within etcd's default limits of 128 and 1.5 MiB.
const (
	maxOps   = 100
	maxBytes = 1 << 20
)

// TargetConfig says where to publish a set. Both fields are required.
type TargetConfig struct {
	// Client stays the host's, to close after the Sync.
	Client *clientv3.Client

	// Prefix ends in a slash. Under it the target owns the keys head and turn, and
	// all those under parts/.
	Prefix string
}

// Target publishes a set for [WatchSet] to follow. Drive it with [watcher.Sync].
// It keeps no state, and is safe for concurrent use.
type Target struct {
	client *clientv3.Client
	prefix string
}

var _ watcher.Resyncer[setutil.Set] = (*Target)(nil)

// NewTarget returns a target, and does not yet touch etcd.
func NewTarget(cfg TargetConfig) (*Target, error) {
	if err := validatePrefix(cfg.Client, cfg.Prefix); err != nil {
		return nil, err
	}
	return &Target{cfg.Client, cfg.Prefix}, nil
}

// Apply publishes set. It writes the parts that etcd lacks, and nothing at all if
// the set is already there.
func (t *Target) Apply(ctx context.Context, set setutil.Set) error {
	return t.describe(t.publish(ctx, set, false))
}

// Resync is Apply, but also reads every part, and mends those that were edited.
func (t *Target) Resync(ctx context.Context, set setutil.Set) error {
	return t.describe(t.publish(ctx, set, true))
}

// Remove deletes the published set. Its watchers report that as trouble and keep
// what they have, so to revoke everything apply the empty set. Stop the Sync
// first, or that will publish it again.
func (t *Target) Remove(ctx context.Context) error {
	_, err := t.client.Txn(clientv3.WithRequireLeader(ctx)).Then(
		clientv3.OpDelete(t.prefix+headKey),
		clientv3.OpDelete(t.prefix+turnKey),
		clientv3.OpDelete(t.prefix+partDir, clientv3.WithPrefix()),
	).Commit()
	return t.describe(err)
}

// published is what etcd holds under the prefix.
type published struct {
	head  []byte
	turn  int64           // the revision of the last write
	parts map[string]bool // by name: whether the text is right
}

func (t *Target) publish(ctx context.Context, set setutil.Set, verify bool) error {
	ctx = clientv3.WithRequireLeader(ctx)
	have, err := t.read(ctx, verify)
	if err != nil {
		return err
	}
	if _, err := decodeRecord[head](have.head); errors.Is(err, errors.NotSupported) {
		return errors.Annotate(err, "the head is left as it is")
	}
	ops, err := t.plan(have, set)
	if err != nil {
		return err
	}
	// Each transaction takes the turn from the one before. So a writer stops once
	// another has written, and never names a part that the other has deleted.
	for turn := have.turn; len(ops) > 0; {
		n := fitting(ops)
		batch := append([]clientv3.Op{clientv3.OpPut(t.prefix+turnKey, "")}, ops[:n]...)
		if turn, err = commit(ctx, t.client, t.prefix+turnKey, turn, batch...); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}

func (t *Target) read(ctx context.Context, verify bool) (published, error) {
	options := []clientv3.OpOption{clientv3.WithPrefix()}
	if !verify {
		options = append(options, clientv3.WithKeysOnly())
	}
	response, err := t.client.Txn(ctx).Then(
		clientv3.OpGet(t.prefix+headKey),
		clientv3.OpGet(t.prefix+turnKey),
		clientv3.OpGet(t.prefix+partDir, options...),
	).Commit()
	if err != nil {
		return published{}, err
	}
	have := published{parts: make(map[string]bool)}
	for _, result := range response.Responses {
		for _, kv := range result.GetResponseRange().Kvs {
			switch key := string(kv.Key[len(t.prefix):]); key {
			case headKey:
				have.head = kv.Value
			case turnKey:
				have.turn = kv.ModRevision
			default:
				name := strings.TrimPrefix(key, partDir)
				have.parts[name] = !verify || partName(kv.Value) == name
			}
		}
	}
	return have, nil
}

// plan returns the writes that turn have into set, in an order that can be cut
// anywhere: new parts, then the head, then the deletion of old parts.
func (t *Target) plan(have published, set setutil.Set) ([]clientv3.Op, error) {
	var ops []clientv3.Op
	want := head{Version: version, Parts: []string{}}
	for _, p := range split(set) {
		want.Parts = append(want.Parts, p.name)
		if !have.parts[p.name] {
			ops = append(ops, clientv3.OpPut(t.prefix+partDir+p.name, p.text))
		}
		delete(have.parts, p.name)
	}
	text, err := json.Marshal(want)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(text, have.head) {
		ops = append(ops, clientv3.OpPut(t.prefix+headKey, string(text)))
	}
	for name := range have.parts {
		ops = append(ops, clientv3.OpDelete(t.prefix+partDir+name))
	}
	return ops, nil
}

// fitting returns how many of ops go into the next transaction: at least one.
func fitting(ops []clientv3.Op) int {
	size := 0
	for n, op := range ops {
		size += len(op.KeyBytes()) + len(op.ValueBytes())
		if n == maxOps || n > 0 && size > maxBytes {
			return n
		}
	}
	return len(ops)
}

func (t *Target) describe(err error) error {
	return errors.Annotatef(explain(t.client, err), "etcd %s", t.prefix)
}
