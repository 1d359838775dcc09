site_name: bayes_rt
site_description: Fast Bayesian models of responses and response times
use_directory_urls: false # so that site/index.html opens without a server
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [bayes_rt, models, sbc]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Griffe would warn of entries that give no type, or describe several arguments.
            docstring_options: { warnings: false }
            extensions: [docs/hooks.py]
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Quickstart: index.md
  - choosing.md
  - Any analysis:
      - input.md
      - fitting.md
      - checking.md
      - comparing.md
      - plots.md
      - command-line.md
  - Analyse a test:
      - item-analysis.md
      - dif.md
      - scales.md
      - timed-tests.md
      - item-tables.md
      - equating.md
  - Analyse an experiment:
      - experiments.md
      - bayes-factors.md
  - Plan a study:
      - planning.md
      - simulation.md
      - extending.md
  - Model cards:
      - HM: models/hm.md
      - Bi-HM: models/bihm.md
      - Partial credit: models/pcm.md
      - Rating scale: models/rsm.md
      - Generalised partial credit: models/gpcm.md
      - Graded response: models/grm.md
      - Your own response function: models/item_model.md
      - Mixed model: models/mixed_model.md
      - Joint model: models/joint_model.md
      - Guessing mixture: models/guessing_mixture.md
  - Reference:
      - api.md
      - other-packages.md
      - limits.md
      - Benchmarks: benchmarks.md
      - Calibration studies: sbc/README.md
      - how-it-works.md
