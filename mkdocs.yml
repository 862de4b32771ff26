site_name: kneeml
# A build empties this folder, so it is one that is kneeml's own.
site_dir: store/manual
strict: true
use_directory_urls: false
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
# Highlighting would load a script from the network.
theme: {name: readthedocs, highlightjs: false}
extra_css: [tables.css]
nav:
  - Start: index.md
  - Guides:
      - guides/grade.md
      - guides/validate.md
      - guides/train.md
  - How to:
      - how-to/install.md
      - how-to/review.md
      - how-to/pacs.md
      - how-to/recipes.md
      - how-to/experiments.md
      - how-to/lab.md
      - how-to/scale.md
  - Reference:
      - reference/commands.md
      - reference/answers.md
      - reference/python.md
      - reference/data.md
      - reference/films.md
      - reference/mri-files.md
      - reference/xray.md
      - reference/joint-space.md
      - reference/mri.md
      - reference/statistics.md
      - reference/results.md
      - reference/speed.md
      - reference/limits.md
      - reference/terms.md
      - reference/architecture.md
  - Glossary: glossary.md
