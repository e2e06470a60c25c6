version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [depguard, errorlint, forbidigo, gochecknoinits, misspell, nilerr, unconvert]
  settings:
    misspell:
      ignore-rules: [rela] # a kind of relocation
    forbidigo:
      forbid:
        - {pattern: '^elf\.(Open|NewFile)$', pkg: '^debug/elf$', msg: objfile opens ELF files}
      analyze-types: true
    # The layers of docs/architecture.md, from the top. Each rule denies one layer to all but itself and those above it.
    depguard:
      rules:
        front:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench}/**"
            - "!${base-path}/internal/{testenv,front}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/front, desc: imports point down}
        builtins:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins}/**"
            - "!${base-path}/internal/{testenv,front}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/builtins, desc: imports point down}
        runtime:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/runtime, desc: imports point down}
        tracer:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/tracer, desc: imports point down}
            - {pkg: github.com/bpfsh/bpfsh/internal/bench, desc: imports point down}
        output:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/output, desc: imports point down}
            - {pkg: github.com/bpfsh/bpfsh/internal/stacks, desc: imports point down}
        compile:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks,compile}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/compile, desc: imports point down}
        script:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks,compile,script,bounded}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/script, desc: imports point down}
            - {pkg: github.com/bpfsh/bpfsh/internal/bounded, desc: imports point down}
        kernel:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks,compile,script,bounded,vm,kernel}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/vm, desc: imports point down}
            - {pkg: github.com/bpfsh/bpfsh/internal/kernel, desc: imports point down}
        program:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks,compile,script,bounded,vm,kernel,program}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/program, desc: imports point down}
        descriptions:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks,compile,script,bounded,vm,kernel,program,hook,aggregate,assemble}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/hook, desc: imports point down}
            - {pkg: github.com/bpfsh/bpfsh/internal/aggregate, desc: imports point down}
            - {pkg: github.com/bpfsh/bpfsh/internal/assemble, desc: imports point down}
        types:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime,btfbuilder}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks,compile,script,bounded,vm,kernel,program,hook,aggregate,assemble,btf}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/btf, desc: imports point down}
            - {pkg: github.com/bpfsh/bpfsh/btfbuilder, desc: imports point down}
        objfile:
          files:
            - "!$test"
            - "!${base-path}/{cmd,bench,builtins,runtime,btfbuilder}/**"
            - "!${base-path}/internal/{testenv,front,tracer,bench,output,stacks,compile,script,bounded,vm,kernel,program,hook,aggregate,assemble,btf,objfile}/**"
          deny:
            - {pkg: github.com/bpfsh/bpfsh/internal/objfile, desc: imports point down}
        no-starlark:
          files: ["!$test", "${base-path}/internal/{vm,kernel,program,hook,aggregate,assemble,btf,objfile}/**", "${base-path}/btfbuilder/**"]
          deny:
            - {pkg: go.starlark.net, desc: scripts' values stop at internal/script}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path: '^internal/objfile/|_test\.go$'}
      # These take over a process that bpfsh has started from its own file, in any program that embeds it.
      - {linters: [gochecknoinits], path: '^internal/(kernel/watcher|bench/workload)/|_test\.go$'}
formatters:
  enable: [gofmt]
