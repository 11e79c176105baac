# Each target installs what it needs, into an environment of its own under .venvs/.

PYTHON ?= python3
DEV := .venvs/dev
PYTEST := -m pytest -q
QUICK_TESTS := $(PYTEST) --numprocesses auto --dist worksteal -m "not slow"

# Many tests and timings start interpreters, which should not compile the package each time.
unexport PYTHONDONTWRITEBYTECODE

# What each environment holds besides the package and its `dev` extra.
tensorflow_packages := tensorflow-cpu tensorflow-datasets
frameworks_packages := torch==2.13.0 grain duckdb polars datasets webdataset
ray_packages := --editable '.[ray]' 'ray[client]'
fuzz_packages := atheris
bench_packages := tensorflow-cpu pylance vortex-data array-record datasets duckdb polars matplotlib \
	webdataset

.PHONY: demo test lint format proto check-proto test-install test-large test-tensorflow \
	test-frameworks test-ray test-store test-release test-slow test-oldest test-newest fuzz bench
.PRECIOUS: .venvs/%/ready

demo: $(DEV)/ready
	$(DEV)/bin/python examples/digits.py

test: $(DEV)/ready
	$(DEV)/bin/python $(QUICK_TESTS)

test-slow: $(DEV)/ready
	$(DEV)/bin/python $(PYTEST) --numprocesses auto -m slow

test-oldest test-newest: test-%: .venvs/%/ready
	.venvs/$*/bin/python $(QUICK_TESTS)

lint: $(DEV)/ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy

format: $(DEV)/ready
	$(DEV)/bin/ruff check --fix-only .
	$(DEV)/bin/ruff format .

test-install: $(DEV)/ready
	$(DEV)/bin/python $(PYTEST) tests/with_install

test-release: $(DEV)/ready
	$(DEV)/bin/python $(PYTEST) tests/with_release

test-large: $(DEV)/ready
	$(DEV)/bin/python $(PYTEST) tests/large

test-tensorflow test-frameworks: test-%: .venvs/%/ready
	.venvs/$*/bin/python $(PYTEST) tests/with_$*

test-ray: .venvs/ray/ready
	.venvs/ray/bin/python -m tests.with_ray.isolate .venvs/ray/bin/python $(PYTEST) tests/with_ray

test-store: $(DEV)/ready .venvs/seaweedfs/bin/weed
	PATH="$(CURDIR)/.venvs/seaweedfs/bin:$$PATH" $(DEV)/bin/python $(PYTEST) tests/with_store

FUZZ_SECONDS ?= 180
fuzz: .venvs/fuzz/ready
	for fuzzer in native tensorflow tfrecord; do \
		.venvs/fuzz/bin/python -m tests.fuzz.fuzz_$$fuzzer -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

bench: $(foreach name,bench frameworks litdata mosaic,.venvs/$(name)/ready)
	rm -f bench/results.json
	.venvs/bench/bin/python -m bench
	.venvs/bench/bin/python -m bench.report

PROTOC = .venvs/protoc/bin/python -m grpc_tools.protoc -Iproto proto/snapshot/_proto/*.proto

proto: .venvs/protoc/ready
	$(PROTOC) --python_out=. --pyi_out=.

check-proto: .venvs/protoc/ready
	rm -rf build/proto && mkdir -p build/proto
	$(PROTOC) --python_out=build/proto --pyi_out=build/proto
	diff -r -x __init__.py -x __pycache__ build/proto/snapshot/_proto snapshot/_proto

.venvs/%/ready: pyproject.toml Makefile
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[dev]' $($*_packages)
	touch $@

# The lowest version that we allow of each dependency. Those have wheels for Python 3.11.
.venvs/oldest/ready: pyproject.toml Makefile tests/floors.py
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m tests.floors > $(@D)/floors.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/floors.txt --editable '.[dev]'
	touch $@

# The newest Python that conda-forge has, and the newest of each dependency. Until h5py has a
# wheel for that Python, it is built against conda-forge's HDF5.
.venvs/newest/ready: pyproject.toml Makefile
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --channel conda-forge python pip hdf5
	HDF5_DIR=$(CURDIR)/$(@D) $(@D)/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Two peers of the loader, whose requirements clash with ours and each other's. Both would also
# bring torchvision and the clients of several clouds, which reading local tokens does not need.
litdata_peer := litdata==0.2.76
litdata_packages := lightning-utilities numpy boto3 requests tifffile obstore tqdm
mosaic_peer := mosaicml-streaming==0.13.0
mosaic_packages := boto3 Brotli 'numpy<2.2' python-snappy tqdm 'transformers<5' 'xxhash<4' zstd \
	catalogue pillow psutil
.venvs/litdata/ready .venvs/mosaic/ready: .venvs/%/ready: Makefile
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet torch==2.13.0 $($*_packages)
	$(@D)/bin/python -m pip install --quiet --no-deps $($*_peer)
	touch $@

# This generator's code runs on every protobuf from 4.25 on. It needs Python 3.11 or 3.12.
.venvs/protoc/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet grpcio-tools==1.62.3 'setuptools<81'
	touch $@

.venvs/seaweedfs/bin/weed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venvs/seaweedfs --channel conda-forge seaweedfs
