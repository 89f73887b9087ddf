site_name: oceannb
docs_dir: pages
site_dir: ../site
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Guide: index.md
  - Examples: examples.md
  - From NumPy's generator: numpy.md
  - From torch's generator: torch.md
  - Deferred initialisation: deferred.md
  - Many processes: scaling.md
  - Signals: signals.md
  - Windows: windows.md
  - CUDA: cuda.md
  - Porting: porting.md
  - API reference: api.md
  - Random streams: streams.md
  - Performance: performance.md
  - Architecture: architecture.md
validation:
  links:
    anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
            filters: ["!^_"]
