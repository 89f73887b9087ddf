site_name: oceannb
docs_dir: pages
site_dir: ../site
theme:
  name: readthedocs
  highlightjs: false
extra_css:
  - style.css
nav:
  - Overview: index.md
  - From NumPy's generator: numpy.md
  - From np.random and RandomState: legacy.md
  - From torch's generator: torch.md
  - Deferred initialisation: deferred.md
  - Fillers: fillers.md
  - Tensors and copies: tensors.md
  - Examples: examples.md
  - Many processes: scaling.md
  - Kernels, threads and platforms: running.md
  - Signals: signals.md
  - Windows: windows.md
  - CUDA: cuda.md
  - Porting: porting.md
  - API reference: api.md
  - Random streams: streams.md
  - Performance: performance.md
  - Architecture: architecture.md
  - Development: development.md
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
            show_labels: false
            show_attribute_values: false
            inherited_members: true
            members_order: source
            filters: ["!^_"]
