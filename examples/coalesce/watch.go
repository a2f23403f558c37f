package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cidrwatch/cidrwatch/adapters/feed"
	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/catacomb"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// watch prints the result whenever it changes. A bad edit or a failed download
// is logged to standard error, and changes nothing.
func (c *command) watch(ctx context.Context) error {
	var sources []watcher.Watcher[setutil.Set]
	for _, in := range slices.Concat(c.inputs, c.excludes) {
		w, err := c.source(ctx, in)
		if err != nil {
			for _, started := range sources {
				err = errors.Join(err, catacomb.Stop(started))
			}
			return err
		}
		sources = append(sources, w)
	}
	inputs, excludes := sources[:len(c.inputs)], sources[len(c.inputs):]

	cfg := egress.ShapeConfig{Inputs: inputs, Quota: c.quota}
	if len(excludes) > 0 {
		cfg.Exclude = watcher.Map(watcher.Combine(excludes...), unite)
	}
	shaped, err := egress.Shape(cfg)
	if err != nil {
		return err
	}
	for set, err := range watcher.All(ctx, shaped) {
		if err != nil {
			return err
		}
		text, _ := set.AppendText(nil)
		if _, err := fmt.Fprintf(c.stdout, "%s\n", text); err != nil {
			return err
		}
	}
	return nil
}

func (c *command) source(ctx context.Context, in input) (watcher.Watcher[setutil.Set], error) {
	switch {
	case in.isURL():
		return feed.Watch(feed.Config{URL: in.name, Decoder: in.decoder, Poll: watcher.PollOptions{Interval: c.interval}}), nil
	case in.name == "-":
		set, err := c.read(ctx, in)
		if err != nil {
			return nil, err
		}
		return watcher.Const(set), nil
	}
	return file.Watch(file.Config[setutil.Set]{Path: in.name, Decode: in.decoder.Decode, MaxBytes: in.decoder.MaxBytes})
}

func unite(sets []setutil.Set) (setutil.Set, error) {
	var all setutil.Set
	for _, set := range sets {
		all = all.Union(set)
	}
	return all, nil
}
