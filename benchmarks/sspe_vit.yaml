# The `xray` section of params.yaml for the manual's table of the method, and for its search.
#
#   kneeml init study --preset cpu && cd study && kneeml data add ~/kneeKL224 --grades 0,2
#   dvc repro search
#   kneeml ablate method --set network.context_tokens=10 \
#     --set train.epoch_share=0.5 --set train.learning_rate=1.5e-4
#   kneeml ablate method --set network.context_tokens=10 --cases 300 \
#     --set train.epoch_share=0.3 --set train.learning_rate=3e-4
#
# The manual's table leaves out the ResNet. Its row "+ N = 2" is "+ hybrid loss" with
# `exchange.candidates: 2`.
xray:
  preprocess: {size: 128, align: true}
  recipe:
    network:
      backbone: vit_tiny_patch16_224
      weights: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k
      context_tokens: 4
    exchange: {candidates: 2, sequences: 1}
    loss: {epsilon: 0.2, alpha: 0.3, beta: 0.7}
    augment: {rotation: 5.0, shift: 0.03, zoom: 0.05}
    train:
      epochs: 5
      epoch_share: 0.35
      batch_size: 16
      learning_rate: 1.0e-4
      layer_decay: 0.9
      head_boost: 10.0
  search:
    trials: 30
    epochs: 4
    fresh_seeds: 3
    minutes: 240
    space:
      loss.epsilon: {low: 0.05, high: 0.3}
      loss.alpha: {low: 0.1, high: 0.9}
      loss.beta: {low: 0.1, high: 0.9}
      exchange.candidates: {low: 0, high: 4}
  int8: false
