site_name: sc_wasserstein
site_description: Optimal transport for scanpy

theme:
  name: readthedocs
  navigation_depth: 3

nav:
  - index.md
  - choosing.md
  - geometry.md
  - prediction.md
  - solvers.md
  - benchmarks.md
  - slots.md
  - data.md
  - api.md
  - architecture.md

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
