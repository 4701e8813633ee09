CACHE := $(or $(RILLWAY_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rillway)
# Where scripts/setup puts biome and tsc, and clippy, rustfmt and helm if the machine lacks them.
export PATH := $(CACHE)/js/node_modules/.bin:$(PATH):$(CACHE)/rust/bin:$(CACHE)/helm/bin
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
SCRIPTS := .ci/run scripts/dist scripts/flink scripts/fuzz scripts/jars scripts/kafka scripts/previous-release scripts/registry scripts/setup

.PHONY: demo build dist test lint bench chaos upgrade reference fuzz

demo: build
	@$(RELEASE)/rillway run examples/flight-delays.yaml --partitions 4 --final \
		--input flights=examples/data/flights.csv \
		--input airlines=examples/data/airlines.csv --key airlines=carrier
	@printf '\n%s\n\n  %s\n\n' "That was January 2013's flights from New York. For a standing cluster in one process, run:" \
		"$(RELEASE)/rillway dev" >&2

# The whole workspace picks the features, so that `bench` reuses what this compiles.
build:
	@scripts/setup build
	@cargo build --locked --release --workspace --bin rillway

dist:
	@scripts/dist

# Tests of clusters mostly wait, so more run at once than a small machine has cores.
test: lint
	cargo test --locked --workspace --no-run
	scripts/kafka with cargo test --locked --workspace --no-fail-fast -- --test-threads 4

lint:
	@scripts/setup test
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --test previous_release -- -D warnings
	shellcheck $(SCRIPTS)
	cd coordinator/dashboard && biome ci --error-on-warnings && tsc
	scripts/registry python -m ruff check --no-cache .
	scripts/registry python -m mypy --strict --cache-dir $(CACHE)/mypy --disable-error-code import-untyped \
		functions/python examples/functions bench/python

# BENCH takes the benchmark's own flags, such as BENCH='--workload sessions --rounds 1'.
# On a small heap, the broker's pauses to collect garbage would be either engine's p99.
bench:
	@scripts/setup test
	cargo build --locked --release --workspace --bin rillway --bin rillway-bench --bin rillway-bench-typed
	RILLWAY_KAFKA_HEAP=4g scripts/kafka with $(RELEASE)/rillway-bench --rillway $(RELEASE)/rillway $(BENCH)

SEEDS ?= 10
FAULTS ?= 30
chaos:
	@scripts/setup test
	RILLWAY_CHAOS_SEEDS=$(SEEDS) RILLWAY_CHAOS_FAULTS=$(FAULTS) \
		scripts/kafka with cargo test --locked --workspace --test it chaos:: -- --nocapture

# The two variables may name ready binaries of the previous release. Otherwise it is built from git.
upgrade:
	@scripts/setup test
	RILLWAY_PREVIOUS_BINARY=$${RILLWAY_PREVIOUS_BINARY:-$$(scripts/previous-release rillway)} && \
	RILLWAY_PREVIOUS_APPLICATION=$${RILLWAY_PREVIOUS_APPLICATION:-$$(scripts/previous-release versioned-under-test)} && \
	export RILLWAY_PREVIOUS_BINARY RILLWAY_PREVIOUS_APPLICATION && \
		scripts/kafka with cargo test --locked --workspace --test previous_release

# The test makes ten topologies for each of RILLWAY_TEST_SEEDS.
reference:
	@scripts/setup build
	RILLWAY_TEST_SEEDS=500 cargo test --locked --workspace --test topology reference:: -- --nocapture

# FUZZ takes readers and libFuzzer's flags, such as FUZZ='values frames -max_total_time=60'.
fuzz:
	@scripts/setup build
	scripts/fuzz $(FUZZ)
