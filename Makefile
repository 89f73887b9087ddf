PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
ASV := $(BIN)/python -m asv_bench.launch

# The commits that `dashboard` measures, and the one that `compare` measures against.
RANGE ?= HEAD --max-count=5
BASE ?= HEAD~1
# More arguments for asv, such as `--bench Fill`.
ASV_ARGS ?=
# What `test-versions` runs on.
OLDEST := numba==0.61.2 numpy==2.1.0 ml_dtypes==0.5.0
TORCHES := 2.9.1 2.16.0
NEWEST_PYTHON ?= python3.13

.PHONY: demo wheel test test-all test-versions test-torches test-slow test-cuda-installs test-platforms rehearse-gpu lint bench bench-smoke dashboard compare figures docs package

demo: $(VENV)/.kernels
	$(BIN)/python -m oceannb

# With all the kernels. It is built in the development environment, which has torch.
wheel: $(VENV)/.dev
	OCEANNB_KERNELS=all $(BIN)/python -m build --wheel --no-isolation

test: $(VENV)/.dev $(VENV)/.kernels
	$(BIN)/python -m pytest -q -n 2

test-all: test
	$(BIN)/python -m pytest -q -n 2 -m 'exhaustive and not slow'

# The oldest Numba's tests run on kernels that the newest has built.
test-versions: $(VENV)/.kernels
	$(MAKE) test VENV=$(VENV)-oldest PINS="$(OLDEST)"
	$(MAKE) test VENV=$(VENV)-newest PYTHON=$(NEWEST_PYTHON)

# The oldest and newest torch that `patch_torch` claims. The development packages pin another.
test-torches:
	for version in $(TORCHES); do \
	    $(MAKE) $(VENV)-torch/.dev VENV=$(VENV)-torch && \
	    $(VENV)-torch/bin/python -m pip install --quiet torch==$$version && \
	    $(VENV)-torch/bin/python -m pytest -q -m '' -k 'patch or shard or real_models or deferred' || exit 1; \
	done

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -q -m slow

test-cuda-installs: $(VENV)/.dev
	PYTHON=$(BIN)/python bash .ci/check-cuda-installs

test-platforms: $(VENV)/.required
	PYTHON=$(BIN)/python bash .ci/platforms

rehearse-gpu: $(VENV)/.dev
	PYTHON=$(BIN)/python $(BIN)/python -m tests.stand_in .ci/gpu

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.rivals $(VENV)/.kernels
	$(BIN)/python -m asv_bench.table

bench-smoke: $(VENV)/.dev $(VENV)/.asv-machine
	OCEANNB_BENCH_SMALL=1 $(ASV) run --python=same --quick --dry-run --show-stderr

# A commit that fails does not keep the others from being published.
dashboard: $(VENV)/.asv-machine
	$(ASV) run --skip-existing-successful --show-stderr $(ASV_ARGS) '$(RANGE)'; \
	    status=$$?; $(ASV) publish && exit $$status

compare: $(VENV)/.asv-machine
	$(ASV) continuous --factor 1.25 --show-stderr $(ASV_ARGS) $(BASE) HEAD

# Measures again, and rewrites the tables and pictures in docs/.
figures: $(VENV)/.rivals $(VENV)/.kernels
	$(BIN)/python -m docs.scripts.ratios
	$(BIN)/python -m docs.scripts.sizes
	$(BIN)/python -m docs.scripts.windows

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict --config-file docs/mkdocs.yml

package: $(VENV)/.dev
	PYTHON=$(BIN)/python bash .ci/check-package wheel sdist git

$(VENV)/.required: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	OCEANNB_KERNELS=none $(BIN)/python -m pip install --quiet --editable . $(PINS)
	touch $@

# The checkout's own kernels, which an edit to any source outdates.
$(VENV)/.kernels: $(VENV)/.required $(shell find oceannb -name '*.py')
	$(BIN)/python -m oceannb.ahead usual
	touch $@

$(VENV)/.dev: $(VENV)/.required
	OCEANNB_KERNELS=none $(BIN)/python -m pip install --quiet --editable '.[dev]' $(PINS)
	touch $@

$(VENV)/.rivals: $(VENV)/.dev
	OCEANNB_KERNELS=none $(BIN)/python -m pip install --quiet --editable '.[dev,rivals]' $(PINS)
	touch $@

# asv without the other development packages, which include CUDA's.
$(VENV)/.asv-machine: $(VENV)/.required
	$(BIN)/python -m pip install --quiet $$(grep -o 'asv==[0-9.]*' pyproject.toml) virtualenv
	$(ASV) machine --yes
	touch $@
