package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/cidrwatch/cidrwatch/adapters/feed"
	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/egress"
	"github.com/cidrwatch/cidrwatch/setutil"
	"github.com/cidrwatch/cidrwatch/watcher"
)

// watch prints the result whenever it changes. A bad edit or a failed download
// is logged to standard error, and changes nothing.
func (c *command) watch(ctx context.Context) error {
	var sources []watcher.Watcher[setutil.Set]
	for _, in := range slices.Concat(c.inputs, c.excludes) {
		sources = append(sources, c.source(ctx, in))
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

func (c *command) source(ctx context.Context, in input) watcher.Watcher[setutil.Set] {
	switch {
	case in.isURL():
		return feed.Watch(feed.Config{URL: in.name, Decoder: in.decoder, Poll: watcher.PollOptions{Interval: c.interval}})
	case in.name == "-":
		return watcher.New("standard input", func(s *watcher.Stage[setutil.Set]) error {
			set, err := c.read(ctx, in)
			if err == nil {
				s.Emit(set)
			}
			return err
		})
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
