version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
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
