# The site of the manual, which Zensical builds in `make docs`.
site_name: Flawlight
site_description: Finds the defects in CT scans, melt-pool data and photographs, and says how sure it is.
site_dir: build/site
use_directory_urls: false  # so that the site can be read from its files, with no server
strict: true
exclude_docs: |
  *.py
  __pycache__/

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false  # the site loads nothing from the network
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/scan-to-report.md
      - tutorials/layer-to-device.md
  - Guides:
      - guides/install.md
      - guides/station.md
      - guides/inspect-a-scan.md
      - guides/fit-a-model.md
      - guides/set-rules.md
      - guides/compare-shape.md
      - guides/rate-defects.md
      - guides/measure-dimensions.md
      - guides/judge-again.md
      - guides/review.md
      - guides/customer-report.md
      - guides/verify.md
      - guides/many-parts.md
      - guides/process-control.md
      - guides/compare-batches.md
      - guides/large-scans.md
      - guides/check-detection.md
      - guides/qualify.md
      - guides/python.md
      - guides/meltpool.md
      - guides/photographs.md
      - guides/export-photographs.md
      - guides/own-layers.md
      - guides/bayesian-learning.md
      - guides/back-ends.md
      - guides/studies.md
  - Reference:
      - reference/commands.md
      - reference/options.md
      - reference/rules.md
      - reference/columns.md
      - reference/gaps.md
      - reference/result-folder.md
      - reference/summary.md
      - reference/writing-results.md
      - reference/scan-formats.md
      - reference/drawing-formats.md
      - reference/meltpool-files.md
      - reference/image-files.md
      - reference/stored-formats.md
      - reference/limits.md
      - reference/python.md
  - Explanations:
      - explanations/inspection.md
      - explanations/verdict.md
      - explanations/band.md
      - explanations/network.md
      - explanations/probabilities.md
      - explanations/measuring.md
      - explanations/sensitivity.md
      - explanations/scan-quality.md
      - explanations/coverage.md
      - explanations/shape.md
      - explanations/effects.md
      - explanations/dimensions.md
      - explanations/workbench.md
      - explanations/results.md
      - explanations/meltpool.md
      - explanations/photographs.md
      - explanations/simulator.md
      - explanations/papers.md
      - explanations/autoencoders.md
      - explanations/deep-svdd.md
      - explanations/devices.md
      - explanations/layer-speed.md
  - glossary.md
  - contributing.md
