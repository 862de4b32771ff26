# The `models` of the workspace that makes the starter, under the `starter` preset.
models:
  teacher:
    task: xray
    dataset: kneekl224
    label: grade
    classes: {KL-0: [0], KL-1: [1], KL-2: [2], KL-3: [3], KL-4: [4]}
    recipe:
      network: {kind: cnn, backbone: tf_efficientnetv2_b0, stem: null, blocks: null,
                normalise_energy: false}
      loss: {consistency: 0.0}
      augment: {compression: 0.5}
      train: {epochs: 16, batch_size: 32, learning_rate: 1.0e-3, ema_decay: 0.995}
  student:
    task: xray
    dataset: kneekl224
    label: grade
    classes: {KL-0: [0], KL-1: [1], KL-2: [2], KL-3: [3], KL-4: [4]}
    start_from: artifacts/models/teacher/package
    recipe:
      # The second teacher is the starter of kneeml 0.2, exported to this folder.
      distill: {teachers: [artifacts/models/teacher/package, starter-0.2]}
      loss: {consistency: 1.2}
      augment: {compression: 0.6}
      train: {epochs: 3, batch_size: 12, learning_rate: 1.5e-4, ema_decay: 0.995}
