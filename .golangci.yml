version: "2"

run:
  timeout: 10m
  build-tags: [mcapool_steps]

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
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
    depguard:
      # One rule a layer, lowest first. Each lists what the layer may import
      # from this module; "$" ends an exact path. Tests may import anything.
      rules:
        contract:
          list-mode: strict
          files: ["${config-path}/mpool/*.go", "!$test"]
          allow: [$gostd]
        internal:
          list-mode: lax
          files:
            - "${config-path}/internal/**"
            - "!$test"
          deny: &own-module
            - pkg: github.com/mcapool/mcapool/
              desc: a package imports only the layers below it, and no component imports another
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
        config:
          list-mode: lax
          files:
            - "${config-path}/config/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
        base:
          list-mode: lax
          files:
            - "${config-path}/mpool/base/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
            - github.com/mcapool/mcapool/mpool/base
        registry:
          list-mode: lax
          files:
            - "${config-path}/registry/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
            - github.com/mcapool/mcapool/mpool/base
            - github.com/mcapool/mcapool/registry
        segment:
          list-mode: lax
          files:
            - "${config-path}/mpool/sm/segment/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
            - github.com/mcapool/mcapool/mpool/base
            - github.com/mcapool/mcapool/registry
            - github.com/mcapool/mcapool/mpool/sm/segment
        private-components:
          list-mode: lax
          files:
            - "${config-path}/mpool/anon/**"
            - "${config-path}/mpool/hugepage/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
            - github.com/mcapool/mcapool/mpool/base
            - github.com/mcapool/mcapool/registry
        sm:
          list-mode: lax
          files:
            - "${config-path}/mpool/sm/**"
            - "!${config-path}/mpool/sm/segment/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
            - github.com/mcapool/mcapool/mpool/base
            - github.com/mcapool/mcapool/registry
            - github.com/mcapool/mcapool/mpool/sm/
        rdma:
          list-mode: lax
          files:
            - "${config-path}/mpool/rdma/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
            - github.com/mcapool/mcapool/mpool/base
            - github.com/mcapool/mcapool/registry
            - github.com/mcapool/mcapool/mpool/rdma/
        plugin:
          list-mode: lax
          files:
            - "${config-path}/mpool/plugin/**"
            - "!$test"
          deny: *own-module
          allow:
            - github.com/mcapool/mcapool/mpool$
            - github.com/mcapool/mcapool/internal/
            - github.com/mcapool/mcapool/config
            - github.com/mcapool/mcapool/mpool/base
            - github.com/mcapool/mcapool/registry
            - github.com/mcapool/mcapool/mpool/sm/segment
            - github.com/mcapool/mcapool/mpool/plugin/
        above-components:
          list-mode: lax
          files: ["${config-path}/mpool/**", "!$test"]
          deny:
            - pkg: github.com/mcapool/mcapool/cmd
              desc: the library does not import its programs
            - pkg: github.com/mcapool/mcapool/docs
              desc: the library does not import its programs
            - pkg: github.com/mcapool/mcapool/tests
              desc: the library does not import its programs

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
