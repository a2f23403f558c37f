package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	"github.com/aws/smithy-go"

	"github.com/cidrwatch/cidrwatch/watcher"
)

// status is what a reconciler publishes about its node.
type status struct {
	arn                string
	observedGeneration int64
	active             bool // the Active condition
}

// reconciler is the [watcher.Target] for one virtual node. The node's name and
// mesh are fixed, since a change to either would leave the old node behind.
type reconciler struct {
	client    *appmesh.Client
	account   string // the one that client acts for
	mesh      string
	meshOwner *string // nil unless another account shares the mesh with this one
	name      string

	publish   func(context.Context, status) error
	published status // after a restart, set it to what is stored
}

// Apply creates or updates the node, and publishes its status if that is new.
func (r *reconciler) Apply(ctx context.Context, in inputs) error {
	spec, err := in.desired(r.mesh)
	if err != nil {
		return err
	}
	actual, err := r.ensure(ctx, spec)
	if err != nil {
		return err
	}
	s := status{
		arn:                aws.ToString(actual.Metadata.Arn),
		observedGeneration: in.node.generation,
		active:             actual.Status.Status == types.VirtualNodeStatusCodeActive,
	}
	if s != r.published {
		if err := r.publish(ctx, s); err != nil {
			return fmt.Errorf("publishing the status: %w", err)
		}
		r.published = s
	}
	if !s.active {
		// No input will change when it becomes active, so ask to be called again.
		return watcher.NotYet(fmt.Errorf("virtual node %s is %s", r.name, actual.Status.Status))
	}
	return nil
}

// ensure gives the node the spec, unless it belongs to another account.
func (r *reconciler) ensure(ctx context.Context, spec *types.VirtualNodeSpec) (*types.VirtualNodeData, error) {
	actual, err := r.describe(ctx)
	switch {
	case isGone(err):
		out, err := r.client.CreateVirtualNode(ctx, &appmesh.CreateVirtualNodeInput{
			MeshName: &r.mesh, MeshOwner: r.meshOwner, VirtualNodeName: &r.name, Spec: spec,
		})
		if err != nil {
			return nil, err
		}
		return out.VirtualNode, nil
	case err != nil || !r.owns(actual) || sameSpec(spec, actual.Spec):
		return actual, err
	}
	out, err := r.client.UpdateVirtualNode(ctx, &appmesh.UpdateVirtualNodeInput{
		MeshName: &r.mesh, MeshOwner: r.meshOwner, VirtualNodeName: &r.name, Spec: spec,
	})
	if err != nil {
		return nil, err
	}
	return out.VirtualNode, nil
}

// Remove deletes the node, unless it belongs to another account. A node that is
// gone is no error. Stop the Sync first.
func (r *reconciler) Remove(ctx context.Context) error {
	actual, err := r.describe(ctx)
	if err == nil && r.owns(actual) {
		_, err = r.client.DeleteVirtualNode(ctx, &appmesh.DeleteVirtualNodeInput{
			MeshName: &r.mesh, MeshOwner: r.meshOwner, VirtualNodeName: &r.name,
		})
	}
	if isGone(err) {
		return nil
	}
	return err
}

func (r *reconciler) describe(ctx context.Context) (*types.VirtualNodeData, error) {
	out, err := r.client.DescribeVirtualNode(ctx, &appmesh.DescribeVirtualNodeInput{
		MeshName: &r.mesh, MeshOwner: r.meshOwner, VirtualNodeName: &r.name,
	})
	if err != nil {
		return nil, err
	}
	return out.VirtualNode, nil
}

func (r *reconciler) owns(n *types.VirtualNodeData) bool {
	return aws.ToString(n.Metadata.ResourceOwner) == r.account
}

// isGone knows App Mesh's code for a missing resource, and moto's two.
func isGone(err error) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains([]string{"NotFoundException", "VirtualNodeNotFound", "MeshNotFound"}, api.ErrorCode())
}
