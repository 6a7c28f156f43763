site_name: cudakit
site_description: Find CUDA, compile CUDA C++ and launch kernels from Python
strict: true
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # The public modules are lazy and partly compiled, so they are imported rather than parsed.
            force_inspection: true
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_"]
            docstring_options: { warnings: false }
nav:
  - Start:
      - index.md
      - installation.md
      - moving.md
  - Guide:
      - launching.md
      - modules.md
      - tuning.md
      - streams.md
      - memory.md
      - compiling.md
      - graphs.md
      - torch-and-cupy.md
      - torch-compile.md
      - jax.md
      - cpu-device.md
      - clusters.md
      - drop-in.md
  - More of the GPU:
      - textures.md
      - tensor-maps.md
      - green-contexts.md
      - graphics.md
      - checkpoints.md
      - system.md
      - bindings.md
  - Facts:
      - compatibility.md
      - limits.md
      - performance.md
  - API reference:
      - cudakit: api/cudakit.md
      - core: api/core.md
      - core.graph: api/graph.md
      - core.texture: api/texture.md
      - core.system: api/system.md
      - pathfinder: api/pathfinder.md
  - Development:
      - architecture.md
      - contributing.md
