# Every target does its own set-up, in virtual environments inside this folder.
PYTHON ?= python3
PY := .venv/bin/python
PIP := $(PY) -m pip install --quiet --no-compile
EDITABLE := --no-build-isolation --config-settings=build-dir=build/editable --editable
PYTEST := $(PY) -m pytest --numprocesses=auto --quiet
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: wheels test-wheels build demo test test-floor test-installs test-libraries test-windows stress docs lint generate check-generated benchmark clean

$(PY):
	$(PYTHON) -m venv .venv
	$(PIP) 'scikit-build-core>=0.10' 'cython>=3.3' cmake ninja

build/installed: pyproject.toml | $(PY)
	$(PIP) $(EDITABLE) '.[cu13]'
	touch $@

build/installed-dev: pyproject.toml | $(PY)
	$(PIP) $(EDITABLE) '.[cu13,dev]'
	touch $@ build/installed

# Only the tests need these. Unlike torch, JAX must be asked for its CUDA build.
build/installed-frameworks: | build/installed-dev
	$(PIP) torch==2.13.0 'jax$(if $(shell command -v nvidia-smi),[cuda13])>=0.10'
	touch $@

build: build/installed
	cmake --build build/editable

# The one place that picks the CPU device unasked.
demo: build
	@if $(PY) -c 'import cudakit.core; cudakit.core.Device()' 2>/dev/null; then $(PY) -m cudakit demo; \
	else echo 'No GPU was found, so the demo runs on the CPU device (CUDAKIT_DEVICE=cpu).'; \
		CUDAKIT_DEVICE=cpu $(PY) -m cudakit demo; fi

# Once on the GPU, if there is one, and once on the CPU device.
test: build/installed-dev build/installed-frameworks build
	$(PYTEST)
	CUDAKIT_DEVICE=cpu $(PYTEST) -m device

# The compiler's tests with the oldest CUDA 12 wheels that we support, on the same build.
test-floor: build/installed-dev build build/cuda12/installed build/bindings12/installed
	PYTHONPATH=$(CURDIR)/build/cuda12 CUDAKIT_TOOLKIT=12 $(PYTEST) tests/core/compiler tests/dropin/test_clients.py
	PYTHONPATH=$(CURDIR)/build/bindings12:$(CURDIR)/build/cuda12 CUDAKIT_TOOLKIT=12 $(PYTEST) \
		$(addprefix tests/bindings/test_,names.py every_function.py every_member.py live_queries.py cuda12.py) \
		tests/dropin/test_compiled_clients.py -k 'driver or runtime or cuda12 or client'

build/bindings12/installed: | $(PY)
	$(PIP) --no-deps --upgrade --target $(@D) cuda-bindings==12.9.11 'nvidia-cuda-runtime-cu12==12.9.*'
	touch $@

build/cuda12/installed: tests/floor-requirements.txt | $(PY)
	$(PIP) --no-deps --upgrade --target $(@D) --requirement $<
	touch $@

test-installs: build/installed-dev
	$(PY) -m pytest --timeout=0 --capture=no tests/installs.py

# manylinux wheels for this machine's processor, in dist/. conda-forge supplies the Pythons and the compiler.
WHEELS ?= cp311 cp312 cp313 cp314 cp314t
CONDA ?= micromamba
CONDA_CREATE = $(CONDA) create --quiet --yes --override-channels --channel conda-forge --prefix $(abspath $(@D))
MACHINE := $(shell uname -m)
CONDA_PLATFORM := linux-$(MACHINE:x86_64=64)
WHEEL_TOOLS := $(CURDIR)/build/wheels/tools
WHEEL_COMPILER := $(CURDIR)/build/wheels/compiler

wheels: $(addprefix wheel-,$(WHEELS))

test-wheels: build/installed-dev wheels
	WHEELS='$(WHEELS)' $(PY) -m pytest --timeout=0 --capture=no tests/wheels.py

wheel-%: export PATH := $(WHEEL_TOOLS)/bin:$(PATH)
wheel-%: build/wheels/%/installed build/wheels/tools/installed build/wheels/compiler/installed
	rm -rf build/wheels/$*-plain
	CXX=$(WHEEL_COMPILER)/bin/$(MACHINE)-conda-linux-gnu-g++ CMAKE_CXX_COMPILER_LAUNCHER=ccache \
		CYTHON_CACHE_DIR=$(CURDIR)/build/wheels/cython \
		build/wheels/$*/bin/python -m pip wheel --quiet --no-deps --wheel-dir build/wheels/$*-plain \
		--config-settings=build-dir=build/wheels/$*-objects --config-settings=cmake.define.CYTHON_FLAGS=--cache .
	auditwheel repair --plat manylinux_2_28_$(MACHINE) --only-plat --wheel-dir dist build/wheels/$*-plain/*.whl

.PRECIOUS: build/wheels/cp3%/installed
build/wheels/cp3%/installed:
	$(CONDA_CREATE) python=3.$(*:t=) 'python_abi=*=*_cp3$*' pip
	touch $@

build/wheels/tools/installed:
	$(CONDA_CREATE) auditwheel patchelf ccache cmake ninja
	touch $@

# A later GCC needs a later libstdc++ than manylinux_2_28 allows. The specs file would put this folder on each
# library's search path.
build/wheels/compiler/installed:
	$(CONDA_CREATE) gxx_impl_$(CONDA_PLATFORM)=10 libstdcxx-ng=10 sysroot_$(CONDA_PLATFORM)=2.28
	rm $(@D)/lib/gcc/*/*/specs
	touch $@

# Cross-compiles for Windows, and tests under Wine. tests/windows/run.py lists the programs that it needs.
test-windows: .venv-codegen/installed | $(PY)
	$(PY) tests/windows/run.py

DEVICE ?= cpu
STRESS := CUDAKIT_DEVICE=$(DEVICE) $(PY) -m pytest --timeout=1800 --capture=no

stress: build/installed-dev build stress-address stress-thread
	$(STRESS) tests/stress/threads.py tests/stress/endurance.py

# The threads' test, on a build with AddressSanitizer or ThreadSanitizer. NVIDIA's driver suits neither.
stress-%: build/installed-dev
	CXXFLAGS='-g -fsanitize=$*' $(PIP) --no-build-isolation --no-deps --upgrade --target build/$* \
		--config-settings=build-dir=build/$*-objects --config-settings=install.strip=false .
	$(PY) tests/stress/sanitized.py $* build/$*

docs: build/installed-dev build/installed-frameworks build
	$(PY) -m mkdocs build --quiet

# Downloads several gigabytes of NVIDIA's libraries, and loads each one.
test-libraries: build/installed-dev build
	$(PY) -m pytest --timeout=0 tests/pathfinder/real_libraries.py

lint: build/installed-dev build/installed-frameworks build
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy
	$(PY) -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist tests/stubtest-allowlist.txt \
		$(subst /,.,$(patsubst src/%.pyx,%,$(shell find src -name '*.pyx')))
	$(PY) -c 'from importlinter.cli import lint_imports_command as main; main()'

# The headers that the generator reads stay apart from the NVRTC under test.
.venv-codegen/installed: codegen/requirements.txt codegen/aarch64-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-deps --requirement $<
	$(@D)/bin/python -m pip install --quiet --no-deps --upgrade --platform manylinux2014_aarch64 \
		--target $(@D)/aarch64 --requirement codegen/aarch64-requirements.txt
	touch $@

generate: .venv-codegen/installed
	.venv-codegen/bin/python -m codegen

check-generated: .venv-codegen/installed
	.venv-codegen/bin/python -m codegen --check

benchmark: build/installed-dev build
	$(PY) -m benchmarks --write docs/performance.md

clean:
	rm -rf .venv .venv-codegen build
	find src -name '*.so' -delete
