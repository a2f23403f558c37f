module github.com/cidrwatch/cidrwatch/examples/firewall

go 1.26.0

require (
	github.com/cidrwatch/cidrwatch v0.0.0-20270101051816-969c1b63b2cf
	github.com/cidrwatch/cidrwatch/adapters/dns v0.0.0-20270101051816-969c1b63b2cf
	github.com/cidrwatch/cidrwatch/adapters/nftables v0.0.0-20270101051816-969c1b63b2cf
	github.com/google/nftables v0.3.0
	github.com/miekg/dns v1.1.73
	github.com/stretchr/testify v1.12.1
	github.com/ti-mo/conntrack v0.6.0
	go.etcd.io/etcd/client/pkg/v3 v3.7.4
	go.etcd.io/etcd/client/v3 v3.7.4
	go.uber.org/zap v1.27.1
	golang.org/x/sys v0.49.0
)

require (
	github.com/coreos/go-semver v0.3.1 // indirect
	github.com/coreos/go-systemd/v22 v22.7.0 // indirect
	github.com/golang/protobuf v1.5.4 // indirect
	github.com/grpc-ecosystem/grpc-gateway/v2 v2.29.0 // indirect
	github.com/pkg/errors v0.9.1 // indirect
	github.com/ti-mo/netfilter v0.5.3 // indirect
	go.etcd.io/etcd/api/v3 v3.7.4 // indirect
	go.uber.org/multierr v1.11.0 // indirect
	google.golang.org/genproto/googleapis/api v0.0.0-20260803160001-6ac0973c030d // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260803160001-6ac0973c030d // indirect
	google.golang.org/grpc v1.83.2 // indirect
	google.golang.org/protobuf v1.36.11 // indirect
)

require (
	github.com/cidrwatch/cidrwatch/adapters/etcd v0.0.0-20270101051816-969c1b63b2cf
	github.com/fsnotify/fsnotify v1.10.1 // indirect
	github.com/google/go-cmp v0.7.0 // indirect
	github.com/juju/collections v1.0.4 // indirect
	github.com/juju/errors v1.0.0 // indirect
	github.com/mdlayher/netlink v1.7.3-0.20250113171957-fbb4dce95f42 // indirect
	github.com/mdlayher/socket v0.5.1 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/net v0.62.0 // indirect
	golang.org/x/sync v0.24.0 // indirect
	golang.org/x/text v0.43.0 // indirect
	gopkg.in/tomb.v2 v2.0.0-20161208151619-d5d1b5820637 // indirect
)

replace (
	github.com/cidrwatch/cidrwatch => ../..
	github.com/cidrwatch/cidrwatch/adapters/dns => ../../adapters/dns
	github.com/cidrwatch/cidrwatch/adapters/nftables => ../../adapters/nftables
)

replace github.com/cidrwatch/cidrwatch/adapters/etcd => ../../adapters/etcd
