// Command virtualnode shows [watcher.Sync] reconciling a resource that depends on
// others: an App Mesh virtual node, which needs its mesh and its backends.
//
// AWS ended App Mesh on 2026-09-30, so this is an example of the pattern and not
// API. It runs, and is tested, against the emulator moto:
//
//	moto_server -H 127.0.0.1 -p 5000 &
//	go run . -endpoint http://127.0.0.1:5000
//
// The pattern has three parts. The resource and all that it depends on are joined
// into one state, so a change to any of them reconciles again (inputs.go). A pure
// function turns that state into what is wanted, or says what is in the way
// (desired.go). A target compares that with what exists (reconciler.go). Sync
// supplies the rest: retries, resyncs, trouble and the lifecycle.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/appmesh"

	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/watcher"
)

func main() {
	endpoint := flag.String("endpoint", "", "the `URL` of an App Mesh emulator (required)")
	flag.Parse()
	if *endpoint == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(emulator(*endpoint), "demo-"+rand.Text(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run makes a mesh, takes one node through its life, and deletes both.
func run(client *appmesh.Client, mesh string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	created, err := client.CreateMesh(ctx, &appmesh.CreateMeshInput{MeshName: &mesh})
	if err != nil {
		return err
	}

	var published watcher.Value[status]
	r := &reconciler{
		client:  client,
		account: aws.ToString(created.Mesh.Metadata.ResourceOwner),
		mesh:    mesh,
		name:    "checkout",
		publish: func(_ context.Context, s status) error { published.Set(s); return nil },
	}
	checkout := watcher.NewValue(node{generation: 1, backends: []backend{{service: key{"shop", "stock"}}}})
	services := watcher.NewTable(map[key]service{
		{"shop", "stock"}:    {mesh: mesh, awsName: "stock.shop.local"},
		{"shop", "payments"}: {mesh: mesh, awsName: "payments.shop.local"},
	})
	groups := watcher.NewTable[key, []key](nil)
	syncer := watcher.Sync(watchInputs(checkout.Watch(), watcher.Const(true), services.Watch(), groups.Watch()), r, watcher.SyncOptions{})

	for s, err := range watcher.All(ctx, published.Watch()) {
		if err != nil {
			return errors.Join(err, catacomb.Stop(syncer))
		}
		fmt.Fprintf(out, "generation %d, active %t: %s\n", s.observedGeneration, s.active, s.arn)
		if s.observedGeneration == 2 {
			break
		}
		checkout.Set(node{generation: 2, backends: []backend{{service: key{"shop", "*"}}}})
	}

	if err := errors.Join(catacomb.Stop(syncer), r.Remove(ctx)); err != nil {
		return err
	}
	_, err = client.DeleteMesh(ctx, &appmesh.DeleteMeshInput{MeshName: &mesh})
	return err
}
