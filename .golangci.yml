version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard: # the map in docs/architecture.md
      rules:
        catacomb-and-setutil:
          files: ["**/catacomb/*.go", "**/setutil/**.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/watcher}, {pkg: github.com/cidrwatch/cidrwatch/egress}, {pkg: github.com/cidrwatch/cidrwatch/blocklist}, {pkg: github.com/cidrwatch/cidrwatch/adapters}]
        watcher:
          files: ["**/watcher/**.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/setutil}, {pkg: github.com/cidrwatch/cidrwatch/egress}, {pkg: github.com/cidrwatch/cidrwatch/blocklist}, {pkg: github.com/cidrwatch/cidrwatch/adapters}]
        egress:
          files: ["**/egress/*.go", "**/egress/internal/**.go", "!$test", "!**/examples/**"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/blocklist}, {pkg: github.com/cidrwatch/cidrwatch/adapters}]
        blocklist:
          files: ["**/blocklist/*.go", "!$test", "!**/examples/**"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters}]
        blocklist-blocked:
          files: ["**/blocklist/internal/blocked/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/blocklist}, {pkg: github.com/cidrwatch/cidrwatch/egress}, {pkg: github.com/cidrwatch/cidrwatch/adapters}]
        watcher-engine-rows-backoff:
          files: ["**/watcher/internal/engine/*.go", "**/watcher/internal/rows/*.go", "**/watcher/internal/backoff/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/watcher}]
        watcher-syncer:
          files: ["**/watcher/internal/syncer/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/watcher}]
          allow: [github.com/cidrwatch/cidrwatch/watcher/internal/engine, github.com/cidrwatch/cidrwatch/watcher/internal/backoff]
        setutil-ipnum:
          files: ["**/setutil/internal/ipnum/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/setutil}]
        setutil-scan-cover:
          files: ["**/setutil/internal/scan/*.go", "**/setutil/internal/cover/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/setutil}]
          allow: [github.com/cidrwatch/cidrwatch/setutil/internal/ipnum]
        egress-join:
          files: ["**/egress/internal/join/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/egress}]
          allow: [github.com/cidrwatch/cidrwatch/egress/internal/audit, github.com/cidrwatch/cidrwatch/egress/internal/diff]
        egress-fleet-shape-guard:
          files: ["**/egress/internal/fleet/*.go", "**/egress/internal/shape/*.go", "**/egress/internal/guard/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/egress}]
          allow: [github.com/cidrwatch/cidrwatch/egress/internal/join, github.com/cidrwatch/cidrwatch/egress/internal/audit, github.com/cidrwatch/cidrwatch/egress/internal/diff]
        egress-backend:
          files: ["**/egress/internal/backend/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/egress}]
          allow: [github.com/cidrwatch/cidrwatch/egress/internal/fleet, github.com/cidrwatch/cidrwatch/egress/internal/join]
        egress-audit:
          files: ["**/egress/internal/audit/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/egress}]
          allow: [github.com/cidrwatch/cidrwatch/egress/internal/diff]
        egress-grants:
          files: ["**/egress/internal/grants/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/egress}]
          allow: [github.com/cidrwatch/cidrwatch/egress/internal/join, github.com/cidrwatch/cidrwatch/egress/internal/audit]
        egress-diff:
          files: ["**/egress/internal/diff/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/egress}]
        feed-reading:
          files: ["**/adapters/feed/internal/reading/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/feed}]
        feed-tables-trees-fetch:
          files: ["**/adapters/feed/internal/tables/*.go", "**/adapters/feed/internal/trees/*.go", "**/adapters/feed/internal/fetch/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/feed}]
          allow: [github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading]
        feed-vendors:
          files: ["**/adapters/feed/internal/vendors/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/feed}]
          allow: [github.com/cidrwatch/cidrwatch/adapters/feed/internal/reading, github.com/cidrwatch/cidrwatch/adapters/feed/internal/trees]
        dns-upstream-queue:
          files: ["**/adapters/dns/internal/upstream/*.go", "**/adapters/dns/internal/queue/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/dns}]
        dns-table:
          files: ["**/adapters/dns/internal/table/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/dns}]
          allow: [github.com/cidrwatch/cidrwatch/adapters/dns/internal/queue]
        dns-resolver-gate:
          files: ["**/adapters/dns/internal/resolver/*.go", "**/adapters/dns/internal/gate/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/dns}]
          allow: [github.com/cidrwatch/cidrwatch/adapters/dns/internal/table, github.com/cidrwatch/cidrwatch/adapters/dns/internal/upstream, github.com/cidrwatch/cidrwatch/adapters/dns/internal/queue]
        nftables-netlink:
          files: ["**/adapters/nftables/internal/netlink/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/nftables}]
        nftables-layout:
          files: ["**/adapters/nftables/internal/layout/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/nftables}]
          allow: [github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink]
        nftables-host-table:
          files: ["**/adapters/nftables/internal/host/*.go", "**/adapters/nftables/internal/table/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/nftables}]
          allow: [github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout, github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink]
        nftables-guard:
          files: ["**/adapters/nftables/internal/guard/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cidrwatch/cidrwatch/adapters/nftables}]
          allow: [github.com/cidrwatch/cidrwatch/adapters/nftables/internal/host, github.com/cidrwatch/cidrwatch/adapters/nftables/internal/layout, github.com/cidrwatch/cidrwatch/adapters/nftables/internal/netlink]
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^errors\.Errorf$
          pkg: ^github\.com/juju/errors$
          msg: it does not wrap with %w; use fmt.Errorf
        - pattern: ^errors\.(Wrap|Wrapf|Mask|Maskf)$
          pkg: ^github\.com/juju/errors$
          msg: it hides an error from errors.Is; use Annotate
        - pattern: ^tomb\.Tomb\.Context$
          msg: it is quadratic in live parents; use context.WithCancelCause
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
