# Other keys, and their defaults, are in the manual under Commands and parameters.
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
  subgroups: [side, sex, site]      # where the data gives them
  max_instability: 0.25             # share of calls that change when the image does, a little
scale:                              # each device multiplies the batch, as accumulate does
  devices: 1                        # GPUs, or CPU processes, on each node
xray:                               # SSPE-ViT on radiographs
  preprocess:
    size: 96                        # pixels along each side of a crop
  recipe:
    network:
      backbone: test_vit            # as timm names it
      weights: null                 # a Hugging Face repository or a folder; null trains from scratch
      context_tokens: 8             # non-key tokens to keep; null keeps all
    exchange:
      candidates: 2                 # N: knees to swap key regions with
      sequences: 1                  # sampled from each candidate's four
    loss:
      epsilon: 0.2                  # label smoothing of mixed sequences
      alpha: 0.3                    # weight of mixed sequences
    augment:
      rotation: 4.0                 # degrees
      shift: 0.02                   # share of the image
      zoom: 0.04                    # share of the image
    train:
      epochs: 12                    # the best one on validation data is kept
      batch_size: 32                # cases in one forward pass
      learning_rate: 0.001          # at its peak
      precision: 32-true            # auto, 32-true, bf16-mixed or 16-mixed
      seed: 0                       # one seed gives one result on a CPU
  search:
    trials: 4                       # 0 turns the search off
    epochs: 3                       # of each trial; none is pruned before half of them
  test_views: 1                     # 1, 3, 5, 7 or 9 shifted copies that an answer averages
  int8: true                        # serve int8 if it keeps the validation answers
  detector:                         # how each of `detectors` is trained
    epochs: 200                     # the last one is kept
mri:                                # multi-view fusion on MRI
  preprocess:
    views: [axial, coronal, sagittal] # all of the data's, or a subset
    slices: 12                      # each view is resampled to this many
    size: 40                        # pixels along each side of a slice
    field_mm: 90.0                  # side of the square around the knee to keep
  recipe:
    network:
      encoder: resnet10_3d          # or vgg16_3d, or a 2D timm model over slices
      weights: null                 # of a timm model: a Hugging Face repository or a folder
      width: 8                      # a 3D encoder gives 8 times this
    train:
      epochs: 12                    # the best one on validation data is kept
      batch_size: 16                # cases in one forward pass
      learning_rate: 0.003          # at its peak
      precision: 32-true            # auto, 32-true, bf16-mixed or 16-mixed
      seed: 0                       # one seed gives one result on a CPU
  search:
    trials: 3                       # 0 turns the search off
  test_views: 1                     # 1, 3, 5, 7 or 9 shifted copies that an answer averages
  int8: true                        # serve int8 if it keeps the validation answers
