version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: use bubble.Test, which does not crash the race detector
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The layers of docs/design.md: a folder imports only itself, internal/ and those that it names here.
      rules:
        model:
          files: ["${config-path}/model/**"]
          list-mode: lax
          allow: [caravan/model, caravan/internal]
          deny: [{pkg: caravan/, desc: "outside the layers that model may import"}]
        jobspec:
          files: ["${config-path}/jobspec/**"]
          list-mode: lax
          allow: [caravan/jobspec, caravan/internal, caravan/model]
          deny: [{pkg: caravan/, desc: "outside the layers that jobspec may import"}]
        scheduler:
          files: ["${config-path}/scheduler/**"]
          list-mode: lax
          allow: [caravan/scheduler, caravan/internal, caravan/model]
          deny: [{pkg: caravan/, desc: "outside the layers that scheduler may import"}]
        catalog:
          files: ["${config-path}/catalog/**"]
          list-mode: lax
          allow: [caravan/catalog, caravan/internal, caravan/model]
          deny: [{pkg: caravan/, desc: "outside the layers that catalog may import"}]
        store:
          files: ["${config-path}/store/**"]
          list-mode: lax
          allow: [caravan/store, caravan/internal, caravan/model, caravan/catalog]
          deny: [{pkg: caravan/, desc: "outside the layers that store may import"}]
        cluster:
          files: ["${config-path}/cluster/**"]
          list-mode: lax
          allow: [caravan/cluster, caravan/internal, caravan/model, caravan/store]
          deny: [{pkg: caravan/, desc: "outside the layers that cluster may import"}]
        drivers:
          files: ["${config-path}/drivers/**"]
          list-mode: lax
          allow: [caravan/drivers, caravan/internal, caravan/model]
          deny: [{pkg: caravan/, desc: "outside the layers that drivers may import"}]
        health:
          files: ["${config-path}/health/**"]
          list-mode: lax
          allow: [caravan/health, caravan/internal, caravan/model]
          deny: [{pkg: caravan/, desc: "outside the layers that health may import"}]
        problem:
          files: ["${config-path}/problem/**", "!$test"]
          list-mode: lax
          allow: [caravan/problem, caravan/internal, caravan/model, caravan/scheduler, caravan/health]
          deny: [{pkg: caravan/, desc: "outside the layers that problem may import"}]
        alert:
          files: ["${config-path}/alert/**"]
          list-mode: lax
          allow: [caravan/alert, caravan/internal, caravan/model, caravan/store, caravan/problem]
          deny: [{pkg: caravan/, desc: "outside the layers that alert may import"}]
        gc:
          files: ["${config-path}/gc/**"]
          list-mode: lax
          allow: [caravan/gc, caravan/internal, caravan/model]
          deny: [{pkg: caravan/, desc: "outside the layers that gc may import"}]
        storage:
          files: ["${config-path}/storage/**"]
          list-mode: lax
          allow: [caravan/storage, caravan/internal, caravan/model]
          deny: [{pkg: caravan/, desc: "outside the layers that storage may import"}]
        alloc:
          files: ["${config-path}/alloc/**"]
          list-mode: lax
          allow: [caravan/alloc, caravan/internal, caravan/model, caravan/catalog, caravan/drivers, caravan/health]
          deny: [{pkg: caravan/, desc: "outside the layers that alloc may import"}]
        systemd:
          files: ["${config-path}/systemd/**"]
          list-mode: lax
          allow: [caravan/systemd, caravan/internal]
          deny: [{pkg: caravan/, desc: "outside the layers that systemd may import"}]
        agent:
          files: ["${config-path}/agent/**"]
          list-mode: lax
          allow: [caravan/agent, caravan/internal, caravan/model, caravan/catalog, caravan/jobspec, caravan/scheduler, caravan/store, caravan/cluster, caravan/drivers, caravan/health, caravan/gc, caravan/problem, caravan/alert, caravan/storage, caravan/alloc, caravan/systemd, caravan/version]
          deny: [{pkg: caravan/, desc: "outside the layers that agent may import"}]
        api:
          files: ["${config-path}/api/**"]
          list-mode: lax
          allow: [caravan/api, caravan/internal, caravan/model, caravan/catalog, caravan/jobspec, caravan/scheduler, caravan/store, caravan/cluster, caravan/drivers, caravan/health, caravan/gc, caravan/problem, caravan/alert, caravan/storage, caravan/alloc, caravan/systemd, caravan/agent]
          deny: [{pkg: caravan/, desc: "outside the layers that api may import"}]

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [caravan]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
