# Sets up Debian's arm64 Python under QEMU, as "${emulated[@]}", and moves to a copy of the project built for it.
source scripts/common.sh
need qemu-aarch64 qemu-user
need aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross
arm=$root/build/aarch64

if [ ! -d "$arm/site" ]; then
  # A private apt state, so the host's packages and architectures are left alone.
  mkdir -p "$arm"/apt/{lists,archives}/partial
  touch "$arm/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$arm/apt/lists"
    -o Dir::State::status="$arm/apt/status" -o Dir::Cache="$arm/apt" -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --yes --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$arm"/apt/archives/*.deb; do dpkg --extract "$package" "$arm/root"; done
  [ -e "$arm/root/lib" ] || ln -s usr/lib "$arm/root/lib"
fi
version=$(readlink "$arm/root/usr/bin/python3" | sed 's/python//')

# fetch FOLDER PIP_ARGUMENT...
fetch() {
  [ -d "$arm/$1" ] || env -u PYTHONHOME -u PYTHONPATH "$python" -m pip install --quiet --target "$arm/$1" --only-binary=:all: \
    --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 "${@:2}"
}
fetch site numpy pytest pillow deflate

export CC="aarch64-linux-gnu-gcc -I$arm/root/usr/include/python$version -idirafter $arm/root/usr/include"
export LDSHARED="aarch64-linux-gnu-gcc -shared" _PYTHON_HOST_PLATFORM=linux-aarch64
enter_build aarch64
unset _PYTHON_HOST_PLATFORM

emulated=(qemu-aarch64 -L "$arm/root" "$arm/root/usr/bin/python3")
export PYTHONPATH=$PWD:$arm/site PYTHONHOME=$arm/root/usr VISIONOPS_TEST_INSTRUMENTED=1
"${emulated[@]}" -c 'from visionops import _kernels; assert _kernels.active.name == "neon"'
