site_name: sc_wasserstein
site_description: Optimal transport for scanpy

theme:
  name: readthedocs
  navigation_depth: 3

nav:
  - index.md
  - Guides:
      - choosing.md
      - guides/one-sample.md
      - guides/several-samples.md
      - guides/comparing-samples.md
      - guides/predicting-a-response.md
      - guides/a-screen.md
      - guides/testing-an-effect.md
  - Reference:
      - input.md
      - slots.md
      - data.md
      - api.md
  - Methods:
      - methods/distances.md
      - methods/modules.md
      - methods/batches.md
      - methods/samples.md
      - methods/prediction.md
      - methods/inputs.md
      - methods/effects.md
      - methods/solvers.md
  - Benchmarks:
      - benchmarks/distances.md
      - benchmarks/batches.md
      - benchmarks/samples.md
      - benchmarks/prediction.md
      - benchmarks/inference.md
      - benchmarks/speed.md
  - Contributing:
      - architecture.md

exclude_docs: |
  *.py

validation:
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - admonition
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: public # the names in each module's __all__
            members_order: __all__
            separate_signature: true
            show_root_heading: true
            show_source: false
