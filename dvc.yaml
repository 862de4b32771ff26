# For each data set: index -> validate -> preprocess.
# For each model:    cohort -> search -> train -> package -> promote -> report.
# A stage depends on the folders of code that decide its result, and reruns when they change.
vars:
  - {run: python -m kneeml.pipeline, code: src/kneeml, sets: artifacts/datasets, made: artifacts/models}
stages:
  check:
    desc: Refuse a faulty params.yaml, or a wrong correction, before any work starts.
    cmd: ${run} check
    always_changed: true
    outs:  # They persist, or a refused second run would take them from under the first.
      - artifacts/tasks/xray/checked: {persist: true}
      - artifacts/tasks/mri/checked: {persist: true}
      - artifacts/starts.json: {persist: true}

  detector:
    foreach: ${detectors}
    do:
      desc: Train a knee detector on your own boxes. Without any, the shipped detector is used.
      cmd: ${run} detector ${key}
      params: ["detectors.${key}", xray.detector]
      deps: [artifacts/tasks/xray/checked, "${item.path}", "${code}/training/detector", "${code}/data/readers"]
      outs: ["artifacts/tasks/xray/${key}.detector.onnx"]

  index:
    foreach: ${datasets}
    do:
      desc: List every case with its person, split and label, or the reason for leaving it out.
      cmd: ${run} index ${key}
      params: ["datasets.${key}", split]
      deps: ["artifacts/tasks/${item.task}/checked", "${item.path}", data/secret.key,
             "${code}/core", "${code}/data", "${code}/runtime"]
      outs: ["${sets}/${key}/manifest.csv", "${sets}/${key}/inputs.csv", "${sets}/${key}/about.json"]

  validate:
    foreach: ${datasets}
    do:
      desc: Check labels, readability, leaks between splits and classes, with Great Expectations.
      cmd: ${run} validate ${key}
      params: [checks, models, "${item.task}.preprocess"]
      deps: ["${sets}/${key}/manifest.csv", "${code}/data"]
      outs: ["${sets}/${key}/valid"]

  preprocess:
    foreach: ${datasets}
    do:
      desc: Detect, crop, orient and normalise in a Prefect flow, with the code that serving uses.
      cmd: python -m flows.preprocess ${key}
      params: ["${item.task}.preprocess"]
      deps: ["${sets}/${key}/valid", "${sets}/${key}/inputs.csv", "corrections/${key}.csv",
             "artifacts/tasks/${item.task}", "${code}/data", "${code}/runtime"]
      outs:  # They persist, since an error in the corrections points to the contact sheet.
        - ${sets}/${key}/arrays.npy: {persist: true}
        - ${sets}/${key}/prepared.csv: {persist: true}
        - ${sets}/${key}/contact_sheet: {persist: true}

  cohort:
    foreach: ${models}
    do:
      desc: Gather a model's cases from its data sets, and hash those that it learns from.
      cmd: ${run} cohort ${key}
      params: ["models.${key}"]
      deps: ["${sets}", artifacts/starts.json, "${code}/data"]
      outs: ["${made}/${key}/cohort.csv", "${made}/${key}/training_data.json"]

  search:
    foreach: ${models}
    do:
      desc: Tune the recipe with Optuna on a tenth of the training people, if it has trials.
      cmd: ${run} search ${key}
      params: ["models.${key}", "${item.task}.preprocess", "${item.task}.recipe", "${item.task}.search"]
      deps: ["${made}/${key}/training_data.json", "${code}/models", "${code}/training"]
      outs: ["${made}/${key}/tuned.json", "${made}/${key}/search.json"]

  train:
    foreach: ${models}
    do:
      desc: Fit the network, keep its best epoch on validation data, and log the run to MLflow.
      cmd: ${run} train ${key}
      params: ["models.${key}", "${item.task}.preprocess", "${item.task}.recipe", scale]
      deps: ["${made}/${key}/training_data.json", "${made}/${key}/tuned.json",
             "${code}/models", "${code}/training"]
      outs: ["${made}/${key}/weights.safetensors", "${made}/${key}/run.json"]

  package:
    foreach: ${models}
    do:
      desc: Export to ONNX, calibrate on validation data, and add the code that serves it.
      cmd: ${run} package ${key}
      params: ["models.${key}", "${item.task}.test_views", "${item.task}.int8"]
      deps: ["${made}/${key}/weights.safetensors", "${made}/${key}/run.json", "${made}/${key}/cohort.csv",
             "artifacts/tasks/${item.task}", "${code}/registry/packaging", "${code}/evaluation",
             "${code}/prediction", "${code}/models", "${code}/core", "${code}/runtime",
             "${code}/serving"]
      outs: ["${made}/${key}/package"]
      metrics: ["${made}/${key}/choose_on.json"]
      plots:
        - ${made}/${key}/val_epochs.csv: {x: epoch, y: val_auc}
        - ${made}/${key}/val_roc.csv: {x: false_positive_rate, y: sensitivity}

  promote:
    foreach: ${models}
    do:
      desc: Register the package and run the gate. The registry is outside DVC, so this always runs.
      cmd: ${run} promote ${key}
      always_changed: true
      params: [gate]
      deps: ["${made}/${key}/package"]
      outs: ["${made}/${key}/decision.json"]

  report:
    foreach: ${models}
    do:
      desc: Score the test split, which no other stage reads.
      cmd: ${run} report ${key}
      params: ["models.${key}", gate.subgroups]
      deps: ["${made}/${key}/package", "${made}/${key}/decision.json", "${made}/${key}/search.json",
             "${made}/${key}/cohort.csv", "${made}/${key}/choose_on.json",
             "${code}/reporting", "${code}/evaluation", "${code}/prediction"]
      outs: ["${made}/${key}/report"]
      metrics: ["${made}/${key}/metrics.json"]
