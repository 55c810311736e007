app_name: tensorbench
header: ""
footer: ""
template: |
  Examples:
    tensorbench                                          one matmul, on the best device
    tensorbench workload=mm size=1024 framework=torch device=cuda:1 dtype=bfloat16
    tensorbench -m workload=pw,mm framework=torch,tinygrad,paddle size=small,medium
    tensorbench suite=quick                              six workloads on every installed framework
    tensorbench suite=peak                               the best that each device can do
    tensorbench suite=llm llm=llama3-8b                  a model's operators, and its tokens a second
    tensorbench suite=sizes workload=mm dry_run=true     list the tasks, and run nothing
    tensorbench workload=kernel workload.inputs=ops.py:make workload.function=ops.py:mine workload.reference=ops.py:plain
    tensorbench ab workload=mm --a framework=torch --b framework=paddle

  Commands (each has its own --help):
    ui        serve the MLflow UI on the results
    export    print a sweep's results as JSON, CSV, Markdown or JUnit
    report    write one HTML page with plots
    compare   compare two stored sweeps
    ab        measure two variants against each other
    tune      find the fastest of several settings
    outliers  name the hosts and devices that are slower than their siblings
    resume    run what a sweep has pending or failed
    sync      send to MLflow what it does not have yet
    doctor    say which frameworks and devices work here

  Groups (choose with group=option; add your own with --config-dir):

  $APP_CONFIG_GROUPS
  Keys (set with key=value, or sweep with key=a,b):

  $CONFIG
  Also profile=true, passes=backward|both|train, label=TEXT, which names a row, tags=[a,b] for MLflow, and --format json|csv|markdown.
  `tensorbench workload=copy --help` shows that workload's options, and --hydra-help shows Hydra's flags.
