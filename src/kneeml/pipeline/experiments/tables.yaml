# Each row changes the workspace's recipe, after the changes under `all`. docs/how-to/experiments.md
# explains the keys. A table sets every key that its rows' names speak of, so the workspace gives
# only the backbone, the augmentation and the optimiser. Published figures are the papers'.
# Each row tries `rates` learning rates around its own, and keeps the best on validation data.

method:
  task: xray
  title: The method, step by step, at equal work
  rates: 3
  # The paper's SSPE alone, with its settings for whichever other part a row turns on.
  all: &sspe
    network.kind: vit
    network.stem: null
    network.blocks: null
    network.band: false
    network.severity: false
    network.shuffle: true
    network.key_regions: [4, 6]
    network.drop_positions: 0.0
    network.context_tokens: null
    network.head: class
    exchange.candidates: 0
    exchange.sequences: 1  # Sampled, so that N = 1 costs what no exchange does.
    exchange.share: 1.0
    exchange.different_grades: false
    loss.hybrid: false
    loss.epsilon: 0.2
    loss.alpha: 0.3
    loss.beta: null
    loss.spread: 0.0
    loss.consistency: 0.0
    # With exchange, a batch is mirrored as a whole, and without it knee by knee.
    augment.mirror: 0.0
    # The hybrid loss is smaller than cross-entropy. Only clipping and Adam's decay would notice.
    train.clip: 0.0
    train.optimizer: adamw
  rows: &steps
    Plain ViT: {published: 0.8844, network.shuffle: false}
    + SSPE: {published: 0.8886}
    + exchange: {published: 0.8932, exchange.candidates: 1}
    + hybrid loss: {published: 0.8980, published_f1: 0.8766, exchange.candidates: 1, loss.hybrid: true}
    ResNet-18: {published: 0.8359, published_f1: 0.8030, network.kind: cnn, network.backbone: resnet18, network.weights: timm/resnet18.a1_in1k, train.learning_rate: 1.0e-3, train.layer_decay: 1.0, train.head_boost: 1.0}
  published_rows: &rival
    Wang's Siamese CNN: {figure: 0.8838, f1: 0.8593, parameters: 2710000}

method-epochs:
  task: xray
  title: The method, step by step, with all four sequences
  rates: 3
  all: {<<: *sspe, exchange.sequences: 4}
  rows: *steps
  published_rows: *rival

positions:
  task: xray
  title: Position embeddings
  rates: 3
  all: *sspe
  rows:
    1-D: {published: 0.8844, network.positions: sinusoidal, network.shuffle: false}
    1-D, keys 123: {published: 0.8551, network.positions: sinusoidal, network.key_regions: [1, 2, 3]}
    1-D, keys 456: {published: 0.8876, network.positions: sinusoidal, network.key_regions: [4, 5, 6]}
    1-D, keys 789: {published: 0.8612, network.positions: sinusoidal, network.key_regions: [7, 8, 9]}
    2-D: {published: 0.8781, network.positions: 2d, network.shuffle: false}
    2-D, keys 123: {published: 0.8598, network.positions: 2d, network.key_regions: [1, 2, 3]}
    2-D, keys 456: {published: 0.8829, network.positions: 2d, network.key_regions: [4, 5, 6]}
    2-D, keys 789: {published: 0.8657, network.positions: 2d, network.key_regions: [7, 8, 9]}
    Relative: {published: 0.8769, network.positions: relative, network.shuffle: false}
    Relative, keys 123: {published: 0.8615, network.positions: relative, network.key_regions: [1, 2, 3]}
    Relative, keys 456: {published: 0.8799, network.positions: relative, network.key_regions: [4, 5, 6]}
    Relative, keys 789: {published: 0.8602, network.positions: relative, network.key_regions: [7, 8, 9]}
    Learned: {network.positions: learned, network.shuffle: false}
    No positions: {published: 0.8562, network.positions: none, network.shuffle: false}

regions:
  task: xray
  title: Key regions
  rates: 3
  all: *sspe
  rows:
    No SSPE: {published: 0.8844, network.shuffle: false}
    Keys 456: {published: 0.8876, network.key_regions: [4, 5, 6]}
    Keys 45: {published: 0.8869, network.key_regions: [4, 5]}
    Keys 46: {published: 0.8886, network.key_regions: [4, 6]}
    Keys 56: {published: 0.8872, network.key_regions: [5, 6]}

dropping:
  task: xray
  title: Dropping positions against shuffling them
  rates: 3
  all: *sspe
  rows:
    Neither: {published: 0.8844, network.shuffle: false}
    Shuffled: {published: 0.8886}
    20% dropped: {network.shuffle: false, network.drop_positions: 0.2}
    30% dropped: {network.shuffle: false, network.drop_positions: 0.3}
    50% dropped: {network.shuffle: false, network.drop_positions: 0.5}

exchange:
  task: xray
  title: Exchange at equal epochs
  rates: 3
  all: {<<: *sspe, exchange.sequences: 4}
  rows:
    N = 0: {published: 0.8886, exchange.candidates: 0}
    N = 1: {published: 0.8932, exchange.candidates: 1}
    N = 2: {exchange.candidates: 2}
    N = 3: {exchange.candidates: 3}
    N = 4: {exchange.candidates: 4}

exchange-work:
  task: xray
  title: Exchange at equal numbers of sequences
  rates: 3
  equal_work: true
  all: *sspe
  rows:
    N = 0: {exchange.candidates: 0}
    N = 1: {exchange.candidates: 1}
    N = 2: {exchange.candidates: 2}
    N = 3: {exchange.candidates: 3}
    N = 4: {exchange.candidates: 4}

loss:
  task: xray
  title: The loss
  rates: 3
  features: true
  all: {<<: *sspe, exchange.candidates: 1, loss.hybrid: true}
  rows:
    Cross-entropy: {published: 0.8932, loss.hybrid: false}
    epsilon 0.05, alpha 0.2: {published: 0.8911, loss.epsilon: 0.05, loss.alpha: 0.2}
    epsilon 0.1, alpha 0.4: {published: 0.8929, loss.epsilon: 0.1, loss.alpha: 0.4}
    epsilon 0.15, alpha 0.3: {published: 0.8957, loss.epsilon: 0.15, loss.alpha: 0.3}
    epsilon 0.2, alpha 0.3: {published: 0.8980, loss.epsilon: 0.2, loss.alpha: 0.3}
    epsilon 0.25, alpha 0.4: {published: 0.8896, loss.epsilon: 0.25, loss.alpha: 0.4}
    epsilon 0.3, alpha 0.5: {published: 0.8891, loss.epsilon: 0.3, loss.alpha: 0.5}

split:
  task: xray
  title: Splitting by knee against by person
  rates: 3
  rows:
    By person: {}
    By knee: {split: knee}

backbones:
  task: xray
  title: Backbones, with ImageNet-21k or 1k weights
  rates: 3
  all: {<<: *sspe, exchange.candidates: 1, loss.hybrid: true}
  rows:
    B/16, plain: {published: 0.8844, network.backbone: vit_base_patch16_224, network.weights: google/vit-base-patch16-224-in21k, network.shuffle: false, exchange.candidates: 0, loss.hybrid: false}
    B/16, method: {published: 0.8980, network.backbone: vit_base_patch16_224, network.weights: google/vit-base-patch16-224-in21k}
    B/32, plain: {published: 0.8852, network.backbone: vit_base_patch32_224, network.weights: google/vit-base-patch32-224-in21k, network.shuffle: false, exchange.candidates: 0, loss.hybrid: false}
    B/32, method: {published: 0.8969, network.backbone: vit_base_patch32_224, network.weights: google/vit-base-patch32-224-in21k}
    L/16, plain: {published: 0.8861, network.backbone: vit_large_patch16_224, network.weights: google/vit-large-patch16-224-in21k, network.shuffle: false, exchange.candidates: 0, loss.hybrid: false}
    L/16, method: {published: 0.8984, network.backbone: vit_large_patch16_224, network.weights: google/vit-large-patch16-224-in21k}
    L/32, plain: {published: 0.8873, network.backbone: vit_large_patch32_224, network.weights: google/vit-large-patch32-224-in21k, network.shuffle: false, exchange.candidates: 0, loss.hybrid: false}
    L/32, method: {published: 0.8982, network.backbone: vit_large_patch32_224, network.weights: google/vit-large-patch32-224-in21k}
    B/16 1k, plain: {published: 0.8831, network.backbone: vit_base_patch16_224, network.weights: google/vit-base-patch16-224, network.shuffle: false, exchange.candidates: 0, loss.hybrid: false}
    B/16 1k, method: {published: 0.8911, network.backbone: vit_base_patch16_224, network.weights: google/vit-base-patch16-224}
    L/16 1k, plain: {published: 0.8852, network.backbone: vit_large_patch16_224, network.weights: google/vit-large-patch16-224, network.shuffle: false, exchange.candidates: 0, loss.hybrid: false}
    L/16 1k, method: {published: 0.8971, network.backbone: vit_large_patch16_224, network.weights: google/vit-large-patch16-224}
    B/32 1k from 384 pixels, plain: {network.backbone: vit_base_patch32_224, network.weights: google/vit-base-patch32-384, network.shuffle: false, exchange.candidates: 0, loss.hybrid: false}
    B/32 1k from 384 pixels, method: {network.backbone: vit_base_patch32_224, network.weights: google/vit-base-patch32-384}
  published_rows:
    B/32 1k, plain: {figure: 0.8839}
    B/32 1k, method: {figure: 0.8929}

cnns:
  task: xray
  title: CNN baselines
  rates: 3
  all: {<<: *sspe, network.kind: cnn, train.learning_rate: 5.0e-4, train.layer_decay: 1.0, train.head_boost: 1.0}
  rows:
    ResNet-18: {published: 0.8359, published_f1: 0.8030, network.backbone: resnet18, network.weights: timm/resnet18.a1_in1k}
    ResNet-34: {published: 0.8014, published_f1: 0.7635, network.backbone: resnet34, network.weights: timm/resnet34.a1_in1k}
    ResNet-50: {published: 0.8178, published_f1: 0.7829, network.backbone: resnet50, network.weights: timm/resnet50.a1_in1k}
    ResNet-101: {published: 0.7760, published_f1: 0.7298, network.backbone: resnet101, network.weights: timm/resnet101.a1_in1k}
    ResNet-152: {published: 0.7647, published_f1: 0.7213, network.backbone: resnet152, network.weights: timm/resnet152.a1_in1k}
    DenseNet-121: {published: 0.8084, published_f1: 0.7703, network.backbone: densenet121, network.weights: timm/densenet121.tv_in1k}
    DenseNet-161: {published: 0.7906, published_f1: 0.7509, network.backbone: densenet161, network.weights: timm/densenet161.tv_in1k}
    DenseNet-169: {published: 0.8181, published_f1: 0.7823, network.backbone: densenet169, network.weights: timm/densenet169.tv_in1k}
    DenseNet-201: {published: 0.8443, published_f1: 0.8129, network.backbone: densenet201, network.weights: timm/densenet201.tv_in1k}
    VGG-11: {published: 0.8097, published_f1: 0.7730, network.backbone: vgg11, network.weights: timm/vgg11.tv_in1k, train.learning_rate: 5.0e-5}
    VGG-13: {published: 0.8071, published_f1: 0.7788, network.backbone: vgg13, network.weights: timm/vgg13.tv_in1k, train.learning_rate: 5.0e-5}
    VGG-16: {published: 0.7317, published_f1: 0.6850, network.backbone: vgg16, network.weights: timm/vgg16.tv_in1k, train.learning_rate: 5.0e-5}
    VGG-19: {published: 0.7198, published_f1: 0.6884, network.backbone: vgg19, network.weights: timm/vgg19.tv_in1k, train.learning_rate: 5.0e-5}
    Our Siamese CNN: {network.kind: siamese, network.weights: null}
  published_rows:
    <<: *rival
    Tiulpin's Siamese CNN: {figure: 0.8733, f1: 0.8482, parameters: 150000}

mri-views:
  task: mri
  title: Views
  rates: 3
  metric: auc
  all: {network.fusion: weighted_concat}
  rows:
    All three: {published: 0.9286}
    Axial and coronal: {views: [axial, coronal]}
    Axial and sagittal: {views: [axial, sagittal]}
    Coronal and sagittal: {views: [coronal, sagittal]}
    Axial: {views: [axial]}
    Coronal: {views: [coronal]}
    Sagittal: {views: [sagittal]}

mri-fusions:
  task: mri
  title: Fusions
  rates: 3
  metric: auc
  rows:
    Weighted concatenation: {published: 0.9286, network.fusion: weighted_concat}
    Concatenation: {network.fusion: concat}
    Weighted mean: {network.fusion: weighted_mean}
    Mean: {network.fusion: mean}

mri-baselines:
  task: mri
  title: Baselines (published single views are each network's best)
  rates: 3
  metric: auc
  all: {network.encoder: resnet10_3d, network.weights: null, network.fusion: weighted_concat}
  rows:
    Weighted fusion: {published: 0.9286}
    MVCNN: {published: 0.9194, network.fusion: max}
    MRNet, with ResNet-18: {published: 0.9258, network.fusion: logistic, network.encoder: resnet18, network.weights: timm/resnet18.a1_in1k}
    3D ResNet-10, axial: {published: 0.9178, views: [axial]}
    3D ResNet-10, coronal: {published: 0.9178, views: [coronal]}
    3D ResNet-10, sagittal: {published: 0.9178, views: [sagittal]}
    3D VGG16, axial: {published: 0.9025, views: [axial], network.encoder: vgg16_3d}
    3D VGG16, coronal: {published: 0.9025, views: [coronal], network.encoder: vgg16_3d}
    3D VGG16, sagittal: {published: 0.9025, views: [sagittal], network.encoder: vgg16_3d}
