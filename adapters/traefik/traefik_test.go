package traefik_test

import (
	"testing"

	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/adapters/traefik"
)

func TestNewTargetRefusesBadConfig(t *testing.T) {
	for _, cfg := range []traefik.TargetConfig{
		{Name: "a"},
		{Path: "a.toml", Name: "a"},
		{Path: "a.yaml"},
		{Path: "a.yaml", Name: "a@file"},
		{Path: "a.yaml", Name: "a\n"},
		{Path: "a.yaml", Name: `{{env "HOME"}}`},
		{Path: "a.yaml", Name: "a", Depth: -1},
		{Path: "a.yaml", Name: "a", Depth: 1, TCP: true},
	} {
		_, err := traefik.NewTarget(cfg)
		assert.ErrorIs(t, err, errors.NotValid, cfg)
	}
}
