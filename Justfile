# `./dev RECIPE` provides the tools and runs one of these.

set positional-arguments
set shell := ["bash", "-euo", "pipefail", "-c"]

# Tests mostly wait for the API server, so more of them than cores can run at once.
export RUST_TEST_THREADS := env("RUST_TEST_THREADS", "4")

plugin_crates := `for crate in plugins/*/Cargo.toml tests/plugins/*/Cargo.toml; do basename "${crate%/*}"; done | grep -vx sdk | xargs`

[private]
default:
    @just --list --unsorted

# Walk through the life of a WebApp on a throwaway cluster
demo: host (plugins "webapp")
    plugins/webapp/demo.sh

# Run the plugins in target/plugins, webapp among them, on a throwaway cluster until Ctrl-C
local: host (plugins "webapp")
    "${CARGO_TARGET_DIR:-target}/release/offshoot" local --plugins target/plugins

# Run every lint, test and doctest
test: lint plugins promtool
    cargo test --release --workspace --no-fail-fast

# Run one end-to-end suite of tests/tests, or only the tests that match a filter
suite name *filter: promtool
    cargo test --release --workspace --test "$@"

# Check formatting, and lint every language with warnings denied
lint:
    cargo fmt --all --check
    cargo clippy --locked --release --workspace --all-targets -- --deny warnings
    cargo clippy --profile plugin --target wasm32-unknown-unknown --package offshoot-sdk {{ prepend("--package ", plugin_crates) }} -- --deny warnings
    find . \( -name target -o -name .tools \) -prune -o -name '*.sh' -exec shellcheck dev .ci/run {} +
    actionlint
    helm lint --strict --quiet deploy/chart
    cargo deny --locked check bans licenses sources

# Compare the host's verdict on drift with a dry-run apply, over every generated edit
drift:
    cargo test --release --workspace --test drift every_edit -- --ignored --nocapture

# Check the plugins against a folder of their upstream projects' CRDs, samples and golden files
conformance folder:
    CONFORMANCE_DIR={{ quote(absolute_path(folder)) }} cargo test --release --workspace --test plugins conformance -- --ignored

# Print each shipped plugin's lines of code, size and median call time on its sample
figures:
    cargo test --release --workspace --test plugins figures -- --ignored --nocapture

# Run random histories of edits, faults and restarts, and print the seed of any that fails
soak seeds="500" first="1000":
    E2E_SEEDS="$2..$(($2 + $1))" cargo test --release --workspace --test faults histories -- --nocapture

# Keep a host under churn, faults and reloads; its memory must stay flat and the end state be right
churn duration="20m":
    E2E_CHURN="$1" cargo test --release --workspace --test faults churn -- --ignored --nocapture

# Feed each of our parsers mangled input for this long
fuzz time="3m":
    FUZZ_TIME="$1" cargo test --release --workspace --test fuzz -- --nocapture

# Follow docs/operating.md on a throwaway node that runs real Pods; needs root
test-in-cluster: host (plugins "webapp")
    tests/in-cluster/node.sh target/in-cluster-logs tests/in-cluster/guide.sh

# Compare Offshoot with controller-runtime, kube-rs and a bare client; needs Go, and takes over an hour
bench *options="--chart docs/performance.svg": host-for-production (plugins "webapp")
    mkdir -p target/bench/plugins
    cp target/plugins/webapp.wasm target/bench/plugins
    go build -C tests/bench/peers/controller-runtime -o "$PWD/target/bench/controller-runtime"
    cargo build --locked --release --manifest-path tests/bench/peers/kube-rs/Cargo.toml --target-dir target/peers
    cp target/peers/release/kube-rs-peer target/bench/kube-rs
    "$(just bench-program compare production)" --work target/bench --offshoot target/production/offshoot {{ options }}

# Time the named shapes of work, or all, each at one size and at ten times that
bench-wide *shapes:
    "$(just bench-program wide release)" "$@"

# Not run by `cargo bench`, which would change the working directory.
[private]
bench-program name profile:
    @cargo build --profile "$2" --workspace --bench "$1" --message-format json-render-diagnostics | grep -o '"executable":"[^"]*/'"$1"'-[^"]*' | cut -d'"' -f4

# Lint the benchmark's peers; needs Go
lint-peers:
    cd tests/bench/peers/controller-runtime && gofmt -d . | (! grep .) && go vet .
    cargo fmt --check --manifest-path tests/bench/peers/kube-rs/Cargo.toml
    cargo clippy --locked --release --manifest-path tests/bench/peers/kube-rs/Cargo.toml --target-dir target/peers -- --deny warnings

# Measure how soon a follower writes after its leader is stopped or killed
bench-takeover:
    cargo test --release --workspace --test leader takeover_times -- --ignored --nocapture

# Rotate the token and the CA under a running host, which takes a minute
test-rotation:
    cargo test --release --workspace --test faults credentials -- --ignored

# Load 50 different builds of a large plugin into one host; its memory must level off
test-reload-memory:
    cargo test --release --workspace --test lifecycle fifty_different_builds -- --ignored --nocapture

# Check that one endpoint change among 1,000 APISIX routes wakes one parent and costs one PUT
test-many-routes:
    cargo test --release --workspace --test documents a_thousand_routes -- --ignored

# Run the suite `documents` as for a real APISIX, with the address of a model in another process
test-apisix-address:
    cargo test --release --workspace --test documents address:: -- --ignored

# Run the named end-to-end suites, or all, on the oldest supported Kubernetes
test-oldest *suites: promtool
    #!/usr/bin/env bash
    set -euo pipefail
    export E2E_SERVER_BINARIES=$PWD/target/kubernetes-1.30/bin
    installer=$(command -v micromamba || command -v mamba || command -v conda)
    [ -x "$E2E_SERVER_BINARIES/kube-apiserver" ] || "$installer" create --yes --quiet --prefix "${E2E_SERVER_BINARIES%/bin}" \
        --override-channels --channel conda-forge kubernetes-server=1.30 etcd=3.4
    [ $# -gt 0 ] || set -- '*'
    cargo test --release --workspace --no-fail-fast "${@/#/--test=}"

# Build target/release/offshoot, and target/plugins/*.wasm with their default settings
build: host shipped-plugins

[private]
shipped-plugins:
    @just plugins $(ls plugins/*/Cargo.toml | cut -d/ -f2 | grep -vx sdk)

[private]
promtool:
    @command -v promtool >/dev/null || tests/fetch-promtool.sh .tools/bin

# Build the release archive in target/dist: the host, the shipped plugins, the SDK and the docs
dist: host-for-production shipped-plugins
    #!/usr/bin/env bash
    set -euo pipefail
    built=${CARGO_TARGET_DIR:-target}
    version=$("$built/production/offshoot" --version | cut -d' ' -f2)
    name=offshoot-$version-$(rustc --print host-tuple)
    rm -rf target/dist
    mkdir -p "target/dist/$name/sdk"
    cargo package --package offshoot-sdk --no-verify --allow-dirty
    tar -xf "$built/package/offshoot-sdk-$version.crate" -C "target/dist/$name/sdk" --strip-components 1
    cp -R "$built/production/offshoot" target/plugins LICENSE docs deploy wit "target/dist/$name"
    cd target/dist
    tar -czf "$name.tar.gz" "$name"
    rm -r "$name"
    sha256sum "$name.tar.gz" > SHA256SUMS

# Follow docs/tutorial.md outside the checkout, which builds and tests the template of `offshoot new`
tutorial:
    cargo test --release --workspace --test cli installs::the_tutorial -- --ignored

# Check that the SDK packages, and that `cargo install` and the release archive each scaffold and run a plugin
installs: dist
    cargo package --package offshoot-sdk --allow-dirty --target-dir target/scaffold
    cargo test --release --workspace --test cli installs:: -- --ignored --skip the_tutorial --test-threads 1
    @just host

# Time every command on small and large inputs
time-commands parents="1000":
    E2E_PARENTS="$1" cargo test --release --workspace --test cli timing:: -- --ignored --nocapture --test-threads 1

[private]
host:
    cargo build --release --workspace --bins

[private]
host-for-production:
    cargo build --profile production --workspace --bins

# Build the named plugins, or all: shipped ones into target/plugins, the tests' into target/test-plugins
plugins *names:
    #!/usr/bin/env bash
    set -euo pipefail
    [ $# -gt 0 ] || set -- {{ plugin_crates }}
    # By rename, since a host may be watching the folder.
    place() { cmp -s "$1" "$2/$3" || { cp "$1" "$2/.$3.$$"; mv "$2/.$3.$$" "$2/$3"; }; }
    for name; do
        if [ -d "plugins/$name" ]; then folder=target/plugins; else folder=target/test-plugins; fi
        # One at a time, so that no plugin carries the features that another needs.
        cargo build --profile plugin --target wasm32-unknown-unknown --package "$name"
        built="${CARGO_TARGET_DIR:-target}/wasm32-unknown-unknown/plugin/${name//-/_}.wasm"
        mkdir -p "$folder"
        [ ! -f "plugins/$name/$name.yaml" ] || place "plugins/$name/$name.yaml" "$folder" "$name.yaml"
        place "$built" "$folder" "$name.wasm"
    done
