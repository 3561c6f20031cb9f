#!/usr/bin/env bash
# Replays a log with the built wheel and the Jetson Nano's own aarch64 dependencies, on an emulated
# Cortex-A57, and compares the readings with this machine's. Needs Debian, micromamba and `make check`.
# Usage: scripts/emulate-nano.sh FOLDER
set -euo pipefail

mkdir -p "$1"
work=$(realpath "$1")
cd "$(dirname "$0")/.."
python=$PWD/.venv/bin/python
root=$work/python/aarch64-conda-linux-gnu/sysroot

[[ -d $work/qemu ]] || (cd "$work" && apt-get download qemu-user-static && dpkg -x qemu-user-static_*.deb qemu)
[[ -d $root ]] || micromamba create --quiet --yes --prefix "$work/python" --platform linux-aarch64 \
  -c conda-forge python=3.10 libstdcxx sysroot_linux-aarch64=2.28
rm -rf "$work/site" "$work/wheel"
"$python" -m build --wheel --outdir "$work/wheel" >/dev/null
"$python" -m pip install --quiet --no-compile --target "$work/site" --only-binary=:all: --python-version 3.10 \
  --platform manylinux2014_aarch64 --platform manylinux_2_24_aarch64 --platform manylinux_2_27_aarch64 \
  "$work"/wheel/*.whl tomli tflite-runtime 'numpy<2'  # pip reads markers for the Python that it runs on

# onnxruntime reads this as it is imported.
mkdir -p "$root/proc"
for core in 0 1 2 3; do
  printf 'processor\t: %d\nFeatures\t: fp asimd evtstrm aes pmull sha1 sha2 crc32\n' "$core"
  printf 'CPU %b\n' 'implementer\t: 0x41' 'architecture: 8' 'variant\t: 0x1' 'part\t: 0xd07' 'revision\t: 1\n'
done >"$root/proc/cpuinfo"

"$python" -c '
import sys, pathlib
from tests.helpers import Bench
bench = Bench(size_ah=1.8).rest(10, 0.1).hold(-2, 10, 0.1).rest(50, 0.1).discharge().rest()
bench.csv(pathlib.Path(sys.argv[1]))' "$work/log.csv"
words=(--replay "$work/log.csv" --cell nmc --rated-ah 2 --cutoff-v 2.8 --json --every 10)
.venv/bin/edge-daemon "${words[@]}" >"$work/here.json"

for runtime in onnx tflite; do
  echo "Replaying with $runtime on the Cortex-A57. The first run compiles for many minutes."
  PYTHONPATH=$work/site XDG_CACHE_HOME=$work/cache "$work/qemu/usr/bin/qemu-aarch64-static" -cpu cortex-a57 \
    -L "$root" -E "LD_LIBRARY_PATH=$work/python/lib" "$work/python/bin/python3.10" \
    -c 'from cellpulse.daemon import main; raise SystemExit(main())' "${words[@]}" --runtime $runtime >"$work/nano.json"
  "$python" -c '
import sys, pandas
here, nano = (pandas.json_normalize(pandas.read_json(p, lines=True).to_dict("records")) for p in sys.argv[1:])
pandas.testing.assert_frame_equal(here, nano, rtol=1e-4, atol=2e-6)
print(len(here), "readings agree to a part in 10,000.")' "$work/here.json" "$work/nano.json"
done
