# For each data set: index -> validate -> preprocess.
# For each model:    search -> train -> package -> promote -> report.
# A stage lists the code that it imports, so a change reruns only what it can affect.
stages:
  check:
    desc: Refuse a faulty params.yaml, or a wrong correction, before any work starts.
    cmd: python -m kneeml.stages.check
    always_changed: true
    outs:  # They persist, or a refused second run would take them from under the first.
      - artifacts/tasks/xray/checked: {persist: true}
      - artifacts/tasks/mri/checked: {persist: true}

  detector:
    foreach: ${detectors}
    do:
      desc: Train a knee detector on your own boxes. Without any, the starter detector is used.
      cmd: python -m kneeml.stages.detector ${key}
      params: ["detectors.${key}", xray.detector]
      deps:
        - artifacts/tasks/xray/checked
        - ${item.path}
        - src/kneeml/stages/detector.py
        - src/kneeml/xray/detector
        - src/kneeml/xray/data/boxes.py
        - src/kneeml/xray/data/images.py
        - src/kneeml/xray/inference
        - src/kneeml/imaging
        - src/kneeml/data/grids.py
        - src/kneeml/data/header.py
        - src/kneeml/data/locating.py
        - src/kneeml/data/own_table.py
        - src/kneeml/data/reading.py
        - src/kneeml/data/source.py
        - src/kneeml/data/tables.py
        - src/kneeml/registry/record.py
        - src/kneeml/registry/runs.py
        - src/kneeml/registry/store.py
        - src/kneeml/case.py
      outs:
        - artifacts/tasks/xray/${key}.detector.onnx

  index:
    foreach: ${datasets}
    do:
      desc: A row per case, with its person, split and label, or the reason for leaving it out.
      cmd: python -m kneeml.stages.index ${key}
      params: ["datasets.${key}", split]
      deps:
        - artifacts/tasks/${item.task}/checked
        - ${item.path}
        - src/kneeml/stages/index.py
        - src/kneeml/data
        - src/kneeml/${item.task}/data
        - src/kneeml/${item.task}/inference
        - src/kneeml/imaging
        - src/kneeml/case.py
        - src/kneeml/manifest.py
      outs:
        - artifacts/datasets/${key}/manifest.csv
        - artifacts/datasets/${key}/inputs.csv
        - artifacts/datasets/${key}/about.json

  validate:
    foreach: ${datasets}
    do:
      desc: Great Expectations checks labels, readability, leaks and classes.
      cmd: python -m kneeml.stages.validate ${key}
      params: [checks, models, "${item.task}.preprocess"]
      deps:
        - artifacts/datasets/${key}/manifest.csv
        - src/kneeml/stages/validate.py
        - src/kneeml/data/checks.py
        - src/kneeml/data/validation.py
        - src/kneeml/${item.task}/data/conventions.py
        - src/kneeml/${item.task}/inference/geometry.py
        - src/kneeml/case.py
        - src/kneeml/manifest.py
      outs:
        - artifacts/datasets/${key}/valid

  preprocess:
    foreach: ${datasets}
    do:
      desc: A Prefect flow detects, crops, orients and normalises, with the code that serving uses.
      cmd: python -m flows.preprocess ${key}
      params: ["${item.task}.preprocess"]
      deps:
        - artifacts/datasets/${key}/valid
        - artifacts/datasets/${key}/inputs.csv
        - artifacts/tasks/${item.task}
        - corrections/${key}.csv
        - flows/preprocess.py
        - src/kneeml/stages/preprocess.py
        - src/kneeml/data
        - src/kneeml/${item.task}/data
        - src/kneeml/${item.task}/inference
        - src/kneeml/imaging
        - src/kneeml/case.py
        - src/kneeml/manifest.py
      outs:  # They persist, since an error in the corrections points to the contact sheet.
        - artifacts/datasets/${key}/arrays.npy: {persist: true}
        - artifacts/datasets/${key}/prepared.csv: {persist: true}
        - artifacts/datasets/${key}/contact_sheet: {persist: true}

  search:
    foreach: ${models}
    do:
      desc: Optuna tunes the recipe on a tenth of the training people. With no trials it does nothing.
      cmd: python -m kneeml.stages.search ${key}
      params: ["models.${key}", "${item.task}.preprocess", "${item.task}.recipe", "${item.task}.search"]
      deps:
        - artifacts/datasets/${item.dataset}/manifest.csv
        - artifacts/datasets/${item.dataset}/arrays.npy
        - artifacts/datasets/${item.dataset}/prepared.csv
        - src/kneeml/stages/search.py
        - src/kneeml/experiments/study.py
        - src/kneeml/${item.task}/learning
        - src/kneeml/${item.task}/inference/geometry.py
        - src/kneeml/training
        - src/kneeml/data/cohort.py
        - src/kneeml/registry/record.py
        - src/kneeml/registry/runs.py
        - src/kneeml/registry/store.py
        - src/kneeml/case.py
        - src/kneeml/manifest.py
      outs:
        - artifacts/models/${key}/tuned.json
        - artifacts/models/${key}/search.json

  train:
    foreach: ${models}
    do:
      desc: Fit the network, keep its best epoch on validation data, and log the run.
      cmd: python -m kneeml.stages.train ${key}
      params: ["models.${key}", "${item.task}.preprocess", "${item.task}.recipe", scale]
      deps:
        - artifacts/datasets/${item.dataset}/manifest.csv
        - artifacts/datasets/${item.dataset}/about.json
        - artifacts/datasets/${item.dataset}/arrays.npy
        - artifacts/datasets/${item.dataset}/prepared.csv
        - artifacts/models/${key}/tuned.json
        - src/kneeml/stages/train.py
        - src/kneeml/${item.task}/learning
        - src/kneeml/${item.task}/inference/geometry.py
        - src/kneeml/training
        - src/kneeml/data/cohort.py
        - src/kneeml/registry/record.py
        - src/kneeml/registry/runs.py
        - src/kneeml/registry/store.py
        - src/kneeml/reporting/curves.py
        - src/kneeml/case.py
        - src/kneeml/manifest.py
      outs:
        - artifacts/models/${key}/weights.safetensors
        - artifacts/models/${key}/run.json

  package:
    foreach: ${models}
    do:
      desc: Export to ONNX, calibrate on validation data, and add the preprocessing code.
      cmd: python -m kneeml.stages.package ${key}
      params: ["models.${key}", "${item.task}.test_views", "${item.task}.int8"]
      deps:
        - artifacts/models/${key}/run.json
        - artifacts/models/${key}/weights.safetensors
        - artifacts/datasets/${item.dataset}/manifest.csv
        - artifacts/datasets/${item.dataset}/about.json
        - artifacts/datasets/${item.dataset}/arrays.npy
        - artifacts/datasets/${item.dataset}/prepared.csv
        - artifacts/tasks/${item.task}
        - src/kneeml/stages/package.py
        - src/kneeml/${item.task}/learning
        - src/kneeml/${item.task}/inference
        - src/kneeml/training
        - src/kneeml/imaging
        - src/kneeml/serving
        - src/kneeml/data/cohort.py
        - src/kneeml/evaluation/calibration.py
        - src/kneeml/evaluation/drift.py
        - src/kneeml/evaluation/metrics.py
        - src/kneeml/registry/contents.py
        - src/kneeml/registry/export.py
        - src/kneeml/registry/int8.py
        - src/kneeml/registry/package.py
        - src/kneeml/registry/record.py
        - src/kneeml/case.py
        - src/kneeml/manifest.py
      outs:
        - artifacts/models/${key}/package

  promote:
    foreach: ${models}
    do:
      desc: Register the package and run the gate. The registry is outside DVC, so this always runs.
      cmd: python -m kneeml.stages.promote ${key}
      always_changed: true
      params: [gate]
      deps:
        - artifacts/models/${key}/package
        - artifacts/models/${key}/run.json
      outs:
        - artifacts/models/${key}/decision.json

  report:
    foreach: ${models}
    do:
      desc: The only stage that reads the test split.
      cmd: python -m kneeml.stages.report ${key}
      params: ["models.${key}", gate.subgroups]
      deps:
        - artifacts/models/${key}/package
        - artifacts/models/${key}/run.json
        - artifacts/models/${key}/decision.json
        - artifacts/datasets/${item.dataset}/manifest.csv
        - artifacts/datasets/${item.dataset}/about.json
        - artifacts/datasets/${item.dataset}/prepared.csv
        - artifacts/datasets/${item.dataset}/arrays.npy
        - artifacts/models/${key}/weights.safetensors
        - artifacts/models/${key}/search.json
        - src/kneeml/stages/report.py
        - src/kneeml/reporting
        - src/kneeml/evaluation
        - src/kneeml/${item.task}
        - src/kneeml/training
        - src/kneeml/imaging
        - src/kneeml/data
        - src/kneeml/serving/settings.py
        - src/kneeml/serving/identity.py
        - src/kneeml/registry/card.py
        - src/kneeml/registry/lookup.py
        - src/kneeml/registry/versions.py
        - src/kneeml/registry/contents.py
        - src/kneeml/registry/record.py
        - src/kneeml/registry/runs.py
        - src/kneeml/registry/scoring.py
        - src/kneeml/registry/store.py
        - src/kneeml/case.py
        - src/kneeml/manifest.py
      outs:
        - artifacts/models/${key}/report
      metrics:
        - artifacts/models/${key}/metrics.json
