# The `models` of the workspace that makes the starter, under the `starter` preset.
models:
  teacher:
    task: xray
    datasets: [oai]
    label: grade
    classes: &grades {KL-0: [0], KL-1: [1], KL-2: [2], KL-3: [3], KL-4: [4]}
    recipe:
      network: {kind: cnn, backbone: tf_efficientnetv2_b0, stem: null, blocks: null}
      loss: {consistency: 0.0}
      train: {epochs: 9, batch_size: 32, learning_rate: 1.0e-3}
