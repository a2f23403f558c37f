package aws_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/juju/errors"
	"github.com/stretchr/testify/assert"

	"github.com/cidrwatch/cidrwatch/adapters/aws"
)

func TestInvalidConfig(t *testing.T) {
	type config = aws.TargetConfig
	port := func(p aws.Port) func(*config) { return func(c *config) { c.Ports = append(c.Ports, p) } }
	group := func(id string) func(*config) { return func(c *config) { c.Groups = append(c.Groups, id) } }
	for want, spoil := range map[string]func(*config){
		"nil Client":                           func(c *config) { c.Client = nil },
		"empty Groups":                         func(c *config) { c.Groups = nil },
		"empty Ports":                          func(c *config) { c.Ports = nil },
		"empty Owner":                          func(c *config) { c.Owner = "" },
		"Owner of over 256 characters":         func(c *config) { c.Owner = strings.Repeat("é", 257) },
		`Owner "a "`:                           func(c *config) { c.Owner = "a " },
		`Owner "a\nb"`:                         func(c *config) { c.Owner = "a\nb" },
		`Owner "\xff"`:                         func(c *config) { c.Owner = "\xff" },
		"Quota -1":                             func(c *config) { c.Quota = -1 },
		"MaxExtra -1":                          func(c *config) { c.MaxExtra = big.NewInt(-1) },
		`Groups[1]: security group ID "sg-*"`:  group("sg-*"),
		`Groups[1]: security group ID "web"`:   group("web"),
		`Groups[1]: repeated ID "sg-0123abcd"`: group("sg-0123abcd"),
		"Ports[1]: port range 0-0":             port(aws.Port{}),
		"Ports[1]: port range 90-80":           port(aws.Port{From: 90, To: 80}),
		"Ports[1]: repeated port":              port(aws.Port{Protocol: "tcp", From: 443, To: 443}),
		`Ports[1]: protocol "all" with a port`: port(aws.Port{Protocol: "all", From: 80}),
		// EC2 would open every port of such a protocol.
		`Ports[1]: protocol "132"`: port(aws.Port{Protocol: "132", From: 80}),
	} {
		cfg := config{Client: new(ec2.Client), Groups: []string{"sg-0123abcd"}, Ports: []aws.Port{{From: 443}}, Owner: "test"}
		spoil(&cfg)
		_, err := aws.NewTarget(cfg)
		assert.ErrorIs(t, err, errors.NotValid, want)
		assert.ErrorContains(t, err, want)
	}
}
