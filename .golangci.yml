version: "2"

run:
  build-tags: [bench]

linters:
  # No linter here proposes newer syntax or library calls (modernize, intrange,
  # copyloopvar): Traefik interprets core/ and traefikplugin/ with Yaegi, which
  # lacks them or gets them wrong. See docs/contributing.md.
  default: standard
  enable:
    - bidichk
    - bodyclose
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        interpreted:
          list-mode: strict
          files: ["${base-path}/core/**", "${base-path}/traefikplugin/**", "!${base-path}/core/admin/**", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core
            - github.com/peakquota/peakquota/traefikplugin
          deny:
            - {pkg: github.com/peakquota/peakquota/core/admin, desc: "it is a part of the CLI, and Traefik cannot load it"}
        # What each part of the core may import. docs/how-it-works.md has the map.
        identity:
          list-mode: strict
          files: ["${base-path}/core/internal/identity/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/ignored$
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/internal/urlpath$
            - github.com/peakquota/peakquota/core/internal/jwt$
        jwt:
          list-mode: strict
          files: ["${base-path}/core/internal/jwt/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/ignored$
            - github.com/peakquota/peakquota/core/internal/panics$
        kinds:
          list-mode: strict
          files: ["${base-path}/core/internal/kinds/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/internal/ints$
        rules:
          list-mode: strict
          files: ["${base-path}/core/internal/rules/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/ignored$
            - github.com/peakquota/peakquota/core/internal/values$
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/internal/urlpath$
            - github.com/peakquota/peakquota/core/internal/ints$
            - github.com/peakquota/peakquota/core/internal/kinds$
            - github.com/peakquota/peakquota/core/internal/identity$
            - github.com/peakquota/peakquota/core/internal/schedule$
        charge:
          list-mode: strict
          files: ["${base-path}/core/internal/charge/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/values$
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/internal/rules$
            - github.com/peakquota/peakquota/core/internal/store$
        lease:
          list-mode: strict
          files: ["${base-path}/core/internal/lease/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/panics$
            - github.com/peakquota/peakquota/core/internal/kinds$
            - github.com/peakquota/peakquota/core/internal/rules$
            - github.com/peakquota/peakquota/core/internal/store$
        store:
          list-mode: strict
          files: ["${base-path}/core/internal/store/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/kinds$
            - github.com/peakquota/peakquota/core/internal/rules$
          deny:
            - {pkg: net/http, desc: a store knows nothing of HTTP}
        memstore:
          list-mode: strict
          files: ["${base-path}/core/internal/store/memstore/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/internal/ints$
            - github.com/peakquota/peakquota/core/internal/identity$
            - github.com/peakquota/peakquota/core/internal/kinds$
            - github.com/peakquota/peakquota/core/internal/rules$
            - github.com/peakquota/peakquota/core/internal/store$
        redisstore:
          list-mode: strict
          files: ["${base-path}/core/internal/store/redisstore/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/redisconn$
            - github.com/peakquota/peakquota/core/internal/ints$
            - github.com/peakquota/peakquota/core/internal/panics$
            - github.com/peakquota/peakquota/core/internal/identity$
            - github.com/peakquota/peakquota/core/internal/kinds$
            - github.com/peakquota/peakquota/core/internal/rules$
            - github.com/peakquota/peakquota/core/internal/store$
        blocks:
          list-mode: strict
          files: ["${base-path}/core/internal/blocks/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/redisconn$
            - github.com/peakquota/peakquota/core/internal/panics$
            - github.com/peakquota/peakquota/core/internal/identity$
            - github.com/peakquota/peakquota/core/internal/store/redisstore$
            - github.com/peakquota/peakquota/core/internal/zonewide$
        zonewide:
          list-mode: strict
          files: ["${base-path}/core/internal/zonewide/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/redisconn$
            - github.com/peakquota/peakquota/core/internal/ints$
            - github.com/peakquota/peakquota/core/internal/identity$
            - github.com/peakquota/peakquota/core/internal/rules$
        report:
          list-mode: strict
          files: ["${base-path}/core/internal/report/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/backend$
            - github.com/peakquota/peakquota/core/internal/ints$
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/redisconn$
            - github.com/peakquota/peakquota/core/internal/panics$
        respond:
          list-mode: strict
          files: ["${base-path}/core/internal/respond/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/policy$
            - github.com/peakquota/peakquota/core/internal/ints$
            - github.com/peakquota/peakquota/core/internal/kinds$
            - github.com/peakquota/peakquota/core/internal/rules$
            - github.com/peakquota/peakquota/core/internal/store$
        stats:
          list-mode: strict
          files: ["${base-path}/core/internal/stats/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/ignored$
            - github.com/peakquota/peakquota/core/internal/report$
            - github.com/peakquota/peakquota/core/internal/backend$
            - github.com/peakquota/peakquota/core/internal/capacity$
            - github.com/peakquota/peakquota/core/internal/queue$
        capacity:
          list-mode: strict
          files: ["${base-path}/core/internal/capacity/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/redisconn$
            - github.com/peakquota/peakquota/core/internal/panics$
            - github.com/peakquota/peakquota/core/internal/queue$
            - github.com/peakquota/peakquota/core/internal/demand$
            - github.com/peakquota/peakquota/core/internal/backend$
        queue:
          list-mode: strict
          files: ["${base-path}/core/internal/queue/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/peakquota/peakquota/core/internal/backend$
            - github.com/peakquota/peakquota/core/internal/demand$
        backend:
          list-mode: strict
          files: ["${base-path}/core/internal/backend/*.go", "${base-path}/core/internal/demand/*.go", "!$test"]
          allow:
            - $gostd
    gocritic:
      disabled-checks: [ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # Quick fixes are taste, and some write what Yaegi cannot run.
      # The linter's cache may hold the paths of another checkout, so there is no anchor.
      - path: (^|/)(core|traefikplugin)/
        linters: [staticcheck]
        text: ^QF

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
