hydra:
  run:
    dir: /srv/example/outputs/tune
  sweep:
    dir: /srv/example/outputs/tune
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: {}
  help:
    app_name: tensorbench
    header: ''
    footer: ''
    template: "Examples:\n  tensorbench                                            one
      matmul, on the best device\n  tensorbench workload=pw,mm framework=torch,numpy
      size=small,1024    a list makes a sweep\n  tensorbench suite=quick                                six
      workloads on every installed framework\n  tensorbench suite=node                                 is
      this machine sound?\n  tensorbench suite=llm llm=llama3-8b                    a
      model's operators, and its tokens a second\n  tensorbench ab workload=mm --a
      framework=torch --b framework=paddle\n\nCommands (each has its own --help):\n
      \ ui        browse the results in MLflow          ab        measure two variants
      against each other\n  report    write one HTML page with charts       tune      find
      the fastest of several settings\n  export    print results as JSON, CSV…           compare
      \  compare two stored sweeps\n  resume    run what is pending or failed         history
      \  since when is it slower, and why?\n  sync      send to MLflow what it lacks
      \         outliers  which host or device is the slow one?\n  doctor    say what
      works on this machine\n\nGroups (choose with GROUP=OPTION; add your own with
      --config-dir DIR):\n$APP_CONFIG_GROUPS\nKeys (set with KEY=VALUE; the first
      value is the default):\n  size=medium|small|large|huge|peak|1024|2MB      dtype=float32|float16|bfloat16|float64|int8|float8_e4m3\n
      \ mode=eager|compiled   passes=forward|backward|both|train   threads=N   tf32=true
      \  env.NAME=VALUE\n  device.index=0|all    device.together=true      hosts='node[01-20]',
      with hydra/launcher=submitit_slurm\n  measure.rounds=N      measure.time=0.05
      \        measure.duration=10m   measure.cache=hot|cold\n  profile=true          expect.gbps.min=20
      \       timeout=300            label=TEXT   tags=[a,b]\n  name=NAME             output_dir=outputs
      \       tracking.uri=ADDRESS   dry_run=true --format json|csv|markdown\n\n`tensorbench
      workload=copy --help` adds that workload's options. --cfg job shows every key,
      and\n--hydra-help Hydra's flags.\n"
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][HYDRA] %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
    root:
      level: INFO
      handlers:
      - console
    loggers:
      logging_example:
        level: DEBUG
    disable_existing_loggers: false
  job_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][%(name)s][%(levelname)s] - %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
      file:
        class: logging.FileHandler
        formatter: simple
        filename: ${hydra.runtime.output_dir}/${hydra.job.name}.log
    root:
      level: INFO
      handlers:
      - console
      - file
    disable_existing_loggers: false
  env: {}
  mode: null
  searchpath: []
  callbacks: {}
  output_subdir: .hydra
  overrides:
    hydra: []
    task:
    - workload=kernel
    - framework=numpy
    - workload.inputs=ops.py:make
    - size=8
    - device=cpu
    - threads=1
    - measure.rounds=2
    - measure.iters=20
    - roofline=false
    - measure.max_time=1
    - workload.function=ops.py:double
    - workload.reference=ops.py:plain
    - workload.args.step=1
    - name=tune
  job:
    name: tensorbench
    chdir: null
    override_dirname: device=cpu,framework=numpy,measure.iters=20,measure.max_time=1,measure.rounds=2,name=tune,roofline=false,size=8,threads=1,workload.args.step=1,workload.function=ops.py:double,workload.inputs=ops.py:make,workload.reference=ops.py:plain,workload=kernel
    id: '0'
    num: 0
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /srv/example
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /opt/tensorbench/conf
      schema: file
      provider: main
    - path: hydra_plugins.hydra_colorlog.conf
      schema: pkg
      provider: hydra-colorlog
    - path: ''
      schema: structured
      provider: schema
    output_dir: /srv/example/outputs/tune
    choices:
      suite: null
      device: cpu
      framework: numpy
      workload: kernel
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: default
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: tensorbench
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
