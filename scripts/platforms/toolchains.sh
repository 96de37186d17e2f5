# shellcheck shell=bash
# Sourced by scripts/release and scripts/test-platforms, in the repository's root, so that both build alike and share
# what they have built. Tools come from Debian, conda-forge and PyPI, and only when they are missing.

tools=$PWD/target/platforms
export CARGO_TARGET_DIR=$tools/build CARGO_PROFILE_DEV_DEBUG=0

# debian COMMAND PACKAGE...: installs the packages if there is no such command.
debian() {
  command -v "$1" >/dev/null && return
  local as_root=(env)
  [[ $EUID == 0 ]] || as_root=(sudo env)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}"
}

# Puts maturin, zig and cargo-zigbuild on the PATH.
python_tools() {
  if [[ ! -x $tools/python/bin/maturin ]]; then
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet maturin ziglang cargo-zigbuild
  fi
  PATH=$tools/python/bin:$PATH
}

# for_target TARGET COMMAND...: runs a command, such as cargo, with a Rust that builds for that target.
for_target() (
  target=$1
  [[ $target == *-windows-gnu ]] && debian x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-posix
  # Where rustup has not added the target, its standard library is built from source.
  if [[ ! -d $(rustc --print target-libdir --target "$target") ]]; then
    if [[ ! -x $tools/rust/bin/cargo ]]; then
      micromamba create -y -q -p "$tools/rust" -c conda-forge rust=1.95 rust-src=1.95
    fi
    export PATH=$tools/rust/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std
  fi
  export CARGO_BUILD_TARGET=$target
  "${@:2}"
)

# cargo_for TARGET ARGUMENT...: cargo, for programs that need no library but the system's own.
cargo_for() (
  unset RUSTFLAGS
  if [[ $1 == *-linux-gnu ]]; then
    compiler=${1%%-*}-linux-gnu-gcc
    case $1 in
      aarch64-*) debian "$compiler" gcc-aarch64-linux-gnu libc6-dev-arm64-cross ;;
      x86_64-*) debian "$compiler" gcc-x86-64-linux-gnu libc6-dev-amd64-cross ;;
    esac
    # This links glibc and not musl, whose allocator and memcpy are slower.
    export RUSTFLAGS="-C target-feature=+crt-static" "CARGO_TARGET_$(tr a-z- A-Z_ <<<"$1")_LINKER=$compiler"
  fi
  for_target "$1" cargo "${@:2}"
)
