format: 2                           # version of this file's format
preset: demo                        # where these values began; see `kneeml preset`
datasets: {}                        # kept by `kneeml data`
models: {}                          # by registered name
detectors: {}                       # your own boxes; kept by `kneeml data`
split:                              # for people whose split is not given
  val: 0.2                          # share of the people
  test: 0.2                         # share of the people
  seed: 0                           # another seed moves people between splits
checks:                             # what stops the pipeline before training
  max_unreadable: 0.01              # share of the cases
gate:                               # what a model needs to become champion
  min_cases: 30                     # to judge on, with a third as many outside the largest class
  min_auc: 0.8                      # floor on validation data
  margin: 0.02                      # AUC loss against the champion that must be ruled out
  max_refused: 0.02                 # share of the validation cases
  max_calibration_error: 0.08       # or what chance gives on so few cases, if that is more
  subgroups: [side, sex, site]      # where the data gives them
  min_subgroup_auc: 0.75            # with 30 cases a class or more
  max_instability: 0.25             # mean change of probability under a small shift or contrast
  max_seconds: 10.0                 # median time for one case, on this machine
scale:                              # each device multiplies the batch, as accumulate does
  devices: 1                        # GPUs, or CPU processes, on each node
  nodes: 1                          # machines, which all see the workspace
  compile: false                    # use torch.compile; `kneeml doctor --train` times it
xray:                               # SSPE-ViT on radiographs
  preprocess:
    size: 96                        # pixels along each side of a crop
    detector: null                  # one of `detectors`; null is the shipped one
  recipe:
    all_grades: false               # also learn from grades in none of the classes
    network:
      kind: vit                     # or cnn or siamese, as baselines
      backbone: test_vit            # as timm names it
      weights: null                 # a Hugging Face repository or a folder; null trains from scratch
      positions: learned            # or sinusoidal, 2d, relative, none
      key_regions: [4, 6]           # of a 3 x 3 grid, numbered in reading order
      row_cuts: [0.36, 0.77]        # of that grid, as shares of the height
      column_cuts: [0.375, 0.625]   # of that grid, as shares of the width
      shuffle: true                 # shuffle the positions of non-key tokens (SSPE)
      drop_positions: 0.0           # chance for each non-key token
      context_tokens: 8             # non-key tokens to keep; null keeps all
      head: class_and_key           # class reads the class token; class_and_key adds key tokens
    exchange:
      candidates: 2                 # N: knees to swap key regions with
      sequences: 1                  # sampled from each candidate's four
      share: 1.0                    # of the targets that take part
      different_grades: false       # draw candidates from other classes only
    loss:
      hybrid: true                  # false is plain cross-entropy on every sequence
      epsilon: 0.2                  # label smoothing of mixed sequences
      alpha: 0.3                    # weight of mixed sequences
      beta: null                    # weight of full ones; null is 1 - alpha
      spread: 0.0                   # deviation, in classes, of a label over its neighbours; above 0, the median class is called
    augment:
      rotation: 4.0                 # degrees
      shift: 0.02                   # share of the image
      zoom: 0.04                    # share of the image
      intensity: 0.25               # brightness, contrast and gamma
      mirror: 0.0                   # chance of swapping left and right
      aspect: 0.0                   # largest log of a stretch in height
      strips: 0.0                   # chance of losing the top and the bottom
      sharpness: 0.0                # blurring and sharpening
      tone: 0.0                     # bends of the grey scale, and shading
      noise: 0.0                    # largest deviation, as a share of white
    train:
      epochs: 12                    # the best one on validation data is kept
      epoch_share: 1.0              # of the cases that an epoch draws
      batch_size: 32                # cases in one forward pass
      accumulate: 1                 # forward passes in one optimiser step
      optimizer: adamw              # adamw or adam
      learning_rate: 0.001          # at its peak
      layer_decay: 1.0              # rate factor per layer, downwards
      head_boost: 1.0               # rate factor of the classifier
      weight_decay: 0.05            # not applied to biases and norms
      schedule: cosine              # cosine or constant
      warmup: 0.05                  # share of the steps
      clip: 1.0                     # largest gradient norm; 0 for no clipping
      oversample: true              # bootstrap smaller classes up to the largest
      precision: 32-true            # auto, 32-true, bf16-mixed or 16-mixed
      seed: 0                       # one seed gives one result on a CPU
  search:
    trials: 4                       # 0 turns the search off
    minutes: 240.0                  # no trial starts after this much trial time
    epochs: 3                       # of each trial, at the recipe's own work per epoch
    fresh_seeds: 2                  # on which a winner must beat the recipe again
    workers: null                   # trials at once; null is one per GPU
    space:                          # by recipe key: a range, or a list of choices
      loss.epsilon: {low: 0.05, high: 0.3}
      loss.alpha: {low: 0.1, high: 0.9}
      exchange.candidates: {low: 0, high: 4}
  test_views: 1                     # 1, 3, 5, 7 or 9 shifted copies that an answer averages
  int8: true                        # serve int8 if it keeps the validation answers
  detector:                         # how each of `detectors` is trained
    weights: null                   # a YOLO .pt file; null trains from scratch
    size: 224                       # pixels along each side
    epochs: 200                     # the last one is kept
    seed: 0                         # of its weights and augmentation
mri:                                # multi-view fusion on MRI
  preprocess:
    views: [axial, coronal, sagittal] # all of the data's, or a subset
    slices: 12                      # each view is resampled to this many
    size: 40                        # pixels along each side of a slice
    field_mm: 90.0                  # side of the square around the knee to keep
    field: 1.0                      # or else the central share of each slice
  recipe:
    network:
      encoder: resnet10_3d          # or vgg16_3d, or a 2D timm model over slices
      weights: null                 # of a timm model: a Hugging Face repository or a folder
      pooling: max                  # or attention, of a timm model's features over the slices
      width: 8                      # a 3D encoder gives 8 times this
      norm: batch                   # or group, for small batches
      fusion: weighted_concat       # or concat, weighted_mean, mean, max, logistic
    augment:
      rotation: 8.0                 # degrees
      shift: 0.04                   # share of the image
      zoom: 0.08                    # share of the image
      intensity: 0.25               # brightness, contrast and gamma
      mirror: true                  # swap left and right in half of the exams
      drop_view: 0.1                # chance of each view, but never all
    train:
      epochs: 12                    # the best one on validation data is kept
      epoch_share: 1.0              # of the cases that an epoch draws
      batch_size: 16                # cases in one forward pass
      accumulate: 1                 # forward passes in one optimiser step
      optimizer: adamw              # adamw or adam
      learning_rate: 0.003          # at its peak
      layer_decay: 1.0              # rate factor per layer, downwards
      head_boost: 1.0               # rate factor of the classifier
      weight_decay: 0.05            # not applied to biases and norms
      schedule: cosine              # cosine or constant
      warmup: 0.05                  # share of the steps
      clip: 1.0                     # largest gradient norm; 0 for no clipping
      oversample: true              # bootstrap smaller classes up to the largest
      precision: 32-true            # auto, 32-true, bf16-mixed or 16-mixed
      seed: 0                       # one seed gives one result on a CPU
  search:
    trials: 3                       # 0 turns the search off
    minutes: 240.0                  # no trial starts after this much trial time
    epochs: 2                       # of each trial, at the recipe's own work per epoch
    fresh_seeds: 2                  # on which a winner must beat the recipe again
    workers: null                   # trials at once; null is one per GPU
    space:                          # by recipe key: a range, or a list of choices
      train.learning_rate: {low: 3e-05, high: 0.01, log: true}
      augment.drop_view: {low: 0.0, high: 0.3}
  test_views: 1                     # 1, 3, 5, 7 or 9 shifted copies that an answer averages
  int8: true                        # serve int8 if it keeps the validation answers
