version: "2"

run:
  build-tags: [real]
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    gocritic:
      disabled-checks: [appendAssign]
    misspell:
      ignore-rules: [cancelled, cancelling]
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: indent-error-flow
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    # Imports point one way: cmd, starter, provider, worker, then client or workflows, activities, api.
    depguard:
      rules:
        api:
          files: ["**/api/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        client:
          files: ["**/client/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/slipway-dev/slipway/api
            - github.com/slipway-dev/slipway/internal
            - github.com/slipway-dev/slipway/activities/runs
            - go.temporal.io/api
            - go.temporal.io/sdk
            - golang.org/x/sync/errgroup
            - google.golang.org/grpc/codes
          deny:
            - {pkg: os/signal, desc: signals belong to the program that uses the client}
        internal:
          files: ["**/internal/**", "!$test"]
          deny:
            - &activities {pkg: github.com/slipway-dev/slipway/activities, desc: imports point one way}
            - &workflows {pkg: github.com/slipway-dev/slipway/workflows, desc: imports point one way}
            - &worker {pkg: github.com/slipway-dev/slipway/worker, desc: imports point one way}
            - &starter {pkg: github.com/slipway-dev/slipway/starter, desc: imports point one way}
            - &provider {pkg: github.com/slipway-dev/slipway/provider, desc: imports point one way}
            - &client {pkg: github.com/slipway-dev/slipway/client, desc: imports point one way}
        activities:
          files: ["**/activities/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/slipway-dev/slipway/activities/task
            - github.com/slipway-dev/slipway/activities/maas/layout
          deny:
            - {pkg: github.com/slipway-dev/slipway/activities, desc: what spans systems is a workflow}
            - *workflows
            - *worker
            - *starter
            - *provider
            - *client
        workflows:
          files: ["**/workflows/**", "!$test"]
          deny: [*worker, *starter, *provider, *client]
        worker:
          files: ["**/worker/**", "!$test"]
          deny: [*starter, *provider]
        provider:
          files: ["**/provider/*.go", "!$test"]
          deny:
            - *starter
            - {pkg: github.com/slipway-dev/slipway/workflows, desc: "the provider holds no rule of its own: it asks through client and worker/inventory"}
            - {pkg: github.com/slipway-dev/slipway/activities, desc: "the provider holds no rule of its own: it asks through client and worker/inventory"}
        product:
          files: ["!**/sandbox/**", "!**/testsuite/**", "!**/starter/rehearse/**", "!$test"]
          deny:
            - {pkg: github.com/slipway-dev/slipway/sandbox, desc: product code never knows of the sandbox}
            - {pkg: github.com/slipway-dev/slipway/testsuite, desc: product code never imports tests}
        sandbox:
          files: ["**/sandbox/**", "!$test"]
          list-mode: lax
          allow: [github.com/slipway-dev/slipway/sandbox]
          deny:
            - {pkg: github.com/slipway-dev/slipway, desc: "the sandbox shares no logic with the product, so that one mistake cannot agree with itself"}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]
