package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/juju/errors"
	"github.com/stretchr/testify/require"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
	"github.com/cidrwatch/cidrwatch/watcher/watchertest"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	client := newClient(t)
	require.NoError(t, run(client, "demo", &out))
	const arn = "arn:aws:appmesh:us-east-1:123456789012:mesh/demo/virtualNode/checkout"
	require.Equal(t, "generation 1, active true: "+arn+"\ngeneration 2, active true: "+arn+"\n", out.String())
	_, err := client.DescribeMesh(t.Context(), &appmesh.DescribeMeshInput{MeshName: new("demo")})
	require.True(t, isGone(err), err)
}

// eventsOnly has no resync, which would hide a change that went unnoticed.
var eventsOnly = watcher.SyncOptions{Resync: -1, Backoff: watcher.Backoff{Min: time.Millisecond}}

func TestWaitsForMesh(t *testing.T) {
	f := newFixture(t)
	c, active := shop(f.mesh), watcher.NewValue(false)
	var tries watcher.Value[error]
	target := watcher.TargetFunc(func(ctx context.Context, in inputs) error {
		err := f.Apply(ctx, in)
		tries.Set(err)
		return err
	})
	in := watchInputs(watcher.Const(calling(cart)), active.Watch(), watcher.NewTable(c.services).Watch(), watcher.NewTable(c.groups).Watch())
	syncer := watcher.Sync(in, target, eventsOnly)
	defer watchertest.Stop(t, syncer)

	// By the second try, Sync has judged the first.
	results := tries.Watch()
	defer watchertest.Stop(t, results)
	for range 2 {
		require.EqualError(t, watchertest.Next(t, results), "mesh "+f.mesh+" is not active")
	}
	troubles := watcher.Troubles(syncer)
	defer watchertest.Stop(t, troubles)
	require.Empty(t, watchertest.Next(t, troubles))
	require.Empty(t, f.take())

	active.Set(true)
	f.comesToCall("cart.shop")
}

func TestEachDependencyReconcilesAgain(t *testing.T) {
	f := newFixture(t)
	c := shop(f.mesh)
	n, services, groups := watcher.NewValue(calling(cart)), watcher.NewTable(c.services), watcher.NewTable(c.groups)
	syncer := watcher.Sync(watchInputs(n.Watch(), watcher.Const(true), services.Watch(), groups.Watch()), f.reconciler, eventsOnly)
	defer watchertest.Stop(t, syncer)
	f.comesToCall("cart.shop")

	n.Set(node{generation: 2, groups: []key{{"shop", "buying"}}})
	f.comesToCall("cart.shop", "pay.bank")
	groups.Set(key{"shop", "buying"}, []key{{"shop", "*"}})
	f.comesToCall("cart.shop", "stock.shop")
	services.Set(key{"shop", "new"}, service{mesh: f.mesh, awsName: "new.shop"})
	f.comesToCall("cart.shop", "new.shop", "stock.shop")
	services.Delete(stock)
	f.comesToCall("cart.shop", "new.shop")

	// A missing backend is trouble, and leaves the node as it was.
	n.Set(calling(stock))
	troubles := watchertest.AwaitTroubles(t, syncer, func(all []catacomb.Trouble) bool { return len(all) > 0 })
	require.ErrorIs(t, troubles[0].Err, errors.NotFound)
	f.comesToCall("cart.shop", "new.shop")
	services.Set(stock, c.services[stock])
	f.comesToCall("stock.shop")
	watchertest.AwaitTroubles(t, syncer, func(all []catacomb.Trouble) bool { return len(all) == 0 })
}
