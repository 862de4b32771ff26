# The `models` of the workspace that makes the starter, under the `starter` preset.
models:
  teacher:
    task: xray
    dataset: kneekl224
    label: grade
    classes: {KL-0: [0], KL-1: [1], KL-2: [2], KL-3: [3], KL-4: [4]}
    recipe:
      network: {kind: cnn, backbone: tf_efficientnetv2_b0, stem: null, blocks: null}
      loss: {consistency: 0.0}
      train: {epochs: 7, batch_size: 32, learning_rate: 1.0e-3}
  student:
    task: xray
    dataset: kneekl224
    label: grade
    classes: {KL-0: [0], KL-1: [1], KL-2: [2], KL-3: [3], KL-4: [4]}
    start_from: artifacts/models/teacher/package
    recipe:
      # The second teacher is the starter of kneeml 0.2, exported to this folder.
      distill: {teachers: [artifacts/models/teacher/package, starter-0.2]}
      loss: {consistency: 0.8}
      train: {epochs: 2, batch_size: 12, learning_rate: 1.5e-4}
