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
  - Get started:
      - Overview: index.md
      - installation.md
      - tutorial.md
  - "How to: write kernels":
      - how-to/launch.md
      - how-to/templates.md
      - how-to/variables.md
      - how-to/cu-files.md
      - how-to/test.md
      - how-to/debug.md
      - how-to/time.md
      - how-to/tune.md
      - how-to/graphs.md
  - "How to: work with other code":
      - how-to/torch-and-cupy.md
      - how-to/torch-compile.md
      - how-to/jax.md
      - how-to/migrate.md
      - how-to/drop-in.md
  - "How to: control each step":
      - how-to/compile.md
      - how-to/streams.md
      - how-to/memory.md
      - how-to/arrays.md
      - how-to/processes.md
      - how-to/bindings.md
      - how-to/find-libraries.md
  - "How to: use more of the GPU":
      - how-to/textures.md
      - how-to/tensor-maps.md
      - how-to/green-contexts.md
      - how-to/opengl.md
      - how-to/checkpoints.md
      - how-to/system.md
  - Reference:
      - reference/arguments.md
      - reference/ordering.md
      - reference/compiler.md
      - reference/cpu-device.md
      - reference/commands.md
      - reference/environment.md
      - reference/limits.md
      - reference/versions.md
      - compatibility.md
      - performance.md
  - API reference:
      - cudakit: reference/api/cudakit.md
      - Returned objects: reference/api/objects.md
      - core: reference/api/core.md
      - core.graph: reference/api/graph.md
      - core.texture: reference/api/texture.md
      - core.system: reference/api/system.md
      - bindings: reference/api/bindings.md
      - pathfinder: reference/api/pathfinder.md
  - Design:
      - design/architecture.md
      - design/generator.md
      - design/contributing.md
