// Package nginx keeps an nginx allow-list or block list equal to a set of addresses.
//
// The target writes a file of allow directives that always ends in "deny all", so
// the empty set refuses everyone, and an IPv4-only set refuses IPv6 clients.
// Include it where the list should apply:
//
//	location / {
//		include /etc/nginx/allow/partners.conf;
//		proxy_pass http://app;
//	}
//
// nginx does not start without the file. Install one that holds "deny all;".
//
// The file is written as package file describes, and nginx is then reloaded. A
// reload refuses no connection, though it closes those that are idle. A failed
// write or reload is trouble, and [watcher.Sync] tries again. nginx goes on with the
// old list only if the file cannot even be overwritten, or the reload fails.
//
// Installed reads the file as nginx would. One that is missing, or does not end in
// "deny all", admits everyone whom it does not deny.
//
// # Blocking
//
// [NewBlocker] writes deny directives and nothing else, so a client that none matches
// is left to the directives that follow. Include the file ahead of any allow, and install
// an empty one at first.
//
// # Limits
//
//   - The old workers stop accepting a moment after Apply returns. Requests in
//     progress finish under the old list.
//   - A Reload of your own that only sends a signal cannot tell that nginx gave the
//     reload up, say for a port that is in use.
//   - Each reload starts new worker processes. Put [watcher.Debounce] before a
//     set that changes many times a second.
//   - nginx tries the directives one by one, so a request costs the length of the
//     list.
//   - A return directive answers before the list is consulted, "satisfy any" lets
//     other checks overrule it, and an inner block with its own allow or deny does
//     not inherit it.
//   - Behind a proxy, nginx needs its realip module to know the client.
//
// It is tested against nginx 1.22 on Linux.
package nginx

import (
	"context"
	"net/netip"

	"github.com/cidrwatch/cidrwatch/adapters/file"
	"github.com/cidrwatch/cidrwatch/blocklist"
	"github.com/cidrwatch/cidrwatch/setutil"
)

// broadcast is the one CIDR that nginx cannot parse. No client has that address.
var broadcast = netip.MustParsePrefix("255.255.255.255/32")

// TargetConfig says where the list goes, and how to tell nginx. Only Path is
// required.
type TargetConfig struct {
	// Path names the file that nginx's configuration includes.
	Path string

	// Check is an optional [file.TargetConfig.Check].
	Check func(ctx context.Context, draft string) error

	// Reload tells nginx to read its configuration: see [file.Command]. The
	// default runs "nginx -s reload", which fails if any of that is invalid. On
	// Linux it then waits for nginx to replace its workers, so a reload that nginx
	// gives up fails too.
	Reload func(ctx context.Context) error
}

// NewTarget returns a target for [watcher.Sync]. Take the include out of nginx's
// configuration before calling its Remove.
func NewTarget(cfg TargetConfig) (*file.Target[setutil.Set], error) {
	return newTarget(cfg, file.TargetConfig[setutil.Set]{Admitted: admitted, Render: func(set setutil.Set, _ []byte) ([]byte, error) {
		return render("allow ", set, "deny all;\n"), nil
	}})
}

// NewBlocker is [NewTarget] for the addresses to refuse.
func NewBlocker(cfg TargetConfig) (*file.Target[blocklist.List], error) {
	return newTarget(cfg, file.TargetConfig[blocklist.List]{Render: func(list blocklist.List, _ []byte) ([]byte, error) {
		set, err := list.Set()
		// No client has the address 0.0.0.0. Without an IPv4 directive, nginx would judge
		// the IPv4 clients of a dual-stack socket by the IPv6 ones.
		return render("deny ", set, "deny 0.0.0.0;\n"), err
	}})
}

func newTarget[T any](cfg TargetConfig, f file.TargetConfig[T]) (*file.Target[T], error) {
	f.Path, f.Check, f.Reload = cfg.Path, cfg.Check, cfg.Reload
	if f.Reload == nil {
		f.Reload = reload
	}
	return file.NewTarget(f)
}

func render(directive string, set setutil.Set, last string) []byte {
	b := make([]byte, 0, 128+32*set.Len())
	b = append(b, "# Written by cidrwatch, which undoes any edit.\n"...)
	for prefix := range set.All() {
		if prefix != broadcast {
			b = append(prefix.AppendTo(append(b, directive...)), ";\n"...)
		}
	}
	return append(b, last...)
}
