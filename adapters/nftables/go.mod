module github.com/cidrwatch/cidrwatch/adapters/nftables

go 1.26.0

require (
	github.com/cidrwatch/cidrwatch v0.0.0-20270101051816-969c1b63b2cf
	github.com/google/nftables v0.3.0
	github.com/juju/errors v1.0.0
	github.com/mdlayher/netlink v1.7.3-0.20250113171957-fbb4dce95f42
	github.com/stretchr/testify v1.12.1
	go.yaml.in/yaml/v3 v3.0.6
	golang.org/x/net v0.62.0
	golang.org/x/sys v0.49.0
)

require (
	github.com/fsnotify/fsnotify v1.10.1 // indirect
	github.com/google/go-cmp v0.6.0 // indirect
	github.com/juju/collections v1.0.4 // indirect
	github.com/mdlayher/socket v0.5.0 // indirect
	golang.org/x/sync v0.24.0 // indirect
	golang.org/x/text v0.43.0 // indirect
	gopkg.in/tomb.v2 v2.0.0-20161208151619-d5d1b5820637 // indirect
)

replace github.com/cidrwatch/cidrwatch => ../..
