# Each preset lists where it departs from the defaults in kneeml.workspace.params.
demo:
  split: {val: 0.2}
  # A tiny ViT from scratch changes about a fifth of its calls with the image.
  gate: {max_instability: 0.25}
  xray:
    preprocess: {size: 96}
    search: {trials: 4, epochs: 3}
    recipe:
      network: {backbone: test_vit, context_tokens: 8}
      exchange: {candidates: 2, sequences: 1}
      augment: {rotation: 4.0, shift: 0.02, zoom: 0.04}
      train: {epochs: 12, batch_size: 32, learning_rate: 1.0e-3, precision: 32-true}
  mri:
    preprocess: {slices: 12, size: 40, field_mm: 90.0}
    search: {trials: 3, epochs: 2}
    recipe:
      network: {width: 8}
      train: {epochs: 12, learning_rate: 3.0e-3, precision: 32-true}

cpu:
  xray:
    preprocess: {align: true}
    recipe:
      network: {weights: facebook/dinov2-small, context_tokens: 12}
      exchange: {candidates: 0, sequences: 1}
      augment: {rotation: 5.0, shift: 0.03, zoom: 0.05}
      train: {epochs: 8, learning_rate: 2.0e-5, layer_decay: 0.9, head_boost: 10.0}
  mri: &cpu-mri
    preprocess: {slices: 16, size: 96, field_mm: 105.0}
    recipe:
      network: {encoder: resnet18, weights: timm/resnet18.a1_in1k}
      train: {epochs: 8, batch_size: 4, accumulate: 2, learning_rate: 3.0e-4}

finetune:
  xray:
    int8: false  # It does not make this network quicker.
    preprocess: {align: true}
    recipe:
      all_grades: true
      network: &starter-network
        backbone: vit_tiny_patch16_224
        stem: tf_efficientnetv2_b0
        blocks: 2
        weights: timm/tf_efficientnetv2_b0.in1k
        band: true
        normalise_energy: true
        row_cuts: [0.375, 0.804]
        severity: true
      exchange: {candidates: 0}
      loss: &starter-loss {spread: 0.3, consistency: 0.5}
      augment: &other-hospitals
        rotation: 4.0
        shift: 0.02
        zoom: 0.05
        mirror: 0.3
        aspect: 0.15
        strips: 0.6
        sharpness: 1.0
        tone: 0.6
        noise: 0.03
        compression: 0.3
      train: {epochs: 4, learning_rate: 1.0e-4, oversample: false}
  mri: *cpu-mri

best:
  xray:
    preprocess: {align: true}
    test_views: 5
    recipe:
      all_grades: true
      network: {weights: facebook/dinov2-small, context_tokens: 12, severity: true}
      exchange: {candidates: 0, sequences: 1}
      loss: {spread: 0.3}
      augment: {rotation: 6.0, shift: 0.035, zoom: 0.06, mirror: 0.3}
      train:
        epochs: 9
        learning_rate: 2.5e-5
        layer_decay: 0.9
        head_boost: 10.0
        oversample: false
        ema_decay: 0.995
  mri: *cpu-mri

starter:
  xray:
    int8: false
    preprocess: {align: true}
    recipe:
      network: *starter-network
      exchange: {candidates: 0}
      loss: *starter-loss
      augment: *other-hospitals
      train: {epochs: 5, learning_rate: 4.0e-4, oversample: false}
  mri: *cpu-mri

gpu:
  xray:
    preprocess: {align: true}
    search: {trials: 24, epochs: 6}
    recipe:
      network: {weights: facebook/dinov2-small}
      exchange: {candidates: 0, sequences: 1, share: 0.5}
      train: {epochs: 30, batch_size: 32, learning_rate: 2.5e-5, layer_decay: 0.9, head_boost: 10.0}
  mri:
    preprocess: {slices: 24, field_mm: 135.0}
    search: {trials: 12, epochs: 6}
    recipe:
      network: {encoder: resnet18, weights: timm/resnet18.a1_in1k}
      train: {epochs: 30, batch_size: 4, accumulate: 2, learning_rate: 3.0e-4}

paper:
  # The published recipe has nothing against a change of aspect.
  gate: {max_instability: 0.25}
  xray:
    recipe:
      network:
        backbone: vit_base_patch16_224
        weights: google/vit-base-patch16-224-in21k
        positions: sinusoidal
        row_cuts: [0.3333, 0.6667]
        column_cuts: [0.3333, 0.6667]
        head: class
      train:
        epochs: 100
        batch_size: 16
        accumulate: 8
        optimizer: adam
        learning_rate: 5.0e-6
        weight_decay: 0.0
        schedule: constant
        warmup: 0.0
        clip: 0.0
  mri:
    recipe:
      augment: {drop_view: 0.0}
      train:
        epochs: 100
        batch_size: 4
        accumulate: 8
        optimizer: adam
        learning_rate: 1.0e-4
        weight_decay: 1.0e-4
        schedule: constant
        warmup: 0.0
        clip: 0.0
        oversample: false
