module github.com/cidrwatch/cidrwatch/adapters/dns

go 1.26.0

require (
	github.com/cidrwatch/cidrwatch v0.0.0-20270101051816-969c1b63b2cf
	github.com/juju/errors v1.0.0
	github.com/miekg/dns v1.1.73
	github.com/stretchr/testify v1.12.1
	golang.org/x/net v0.62.0
)

require (
	github.com/fsnotify/fsnotify v1.10.1 // indirect
	github.com/juju/collections v1.0.4 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/sys v0.49.0 // indirect
	golang.org/x/text v0.43.0 // indirect
	gopkg.in/tomb.v2 v2.0.0-20161208151619-d5d1b5820637 // indirect
)

replace github.com/cidrwatch/cidrwatch => ../..
