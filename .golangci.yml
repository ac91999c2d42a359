version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - errname
    - errorlint
    - exhaustive
    - gocritic
    - gosec
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - testifylint
    - unconvert
    - unparam
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # a test may go on to check more after a wrong error
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: (_test\.go$|^internal/lab/) # seeded randomness, scratch files, loopback servers
        linters: [gosec]
      - text: retry\.Retry\w+ by other packages, and that stutters # Retry-After is the header's name
        linters: [revive]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
