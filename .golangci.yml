# The order among packages is a table in tests/imports, which `make lint` runs too.
version: "2"

run:
  timeout: 10m
  build-tags: [mcapool_steps, mcapool_library]

linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  exclusions:
    rules:
      # Its exported names are mostly one-line readers of a word's fields.
      - {path: ^internal/format/, linters: [revive], text: "^exported: .* should have comment"}
  settings:
    errcheck:
      # A message that cannot be printed has nowhere to be reported.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
