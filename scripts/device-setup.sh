#!/usr/bin/env bash
# Installs edge-daemon on a Jetson or a Raspberry Pi, beside the system's Python. Run it in a clone.
# Usage: scripts/device-setup.sh [--tflite] [FOLDER]
set -euo pipefail

tflite=false
if [[ ${1:-} == --tflite ]]; then tflite=true && shift; fi
folder=${1:-$HOME/.local/share/cellpulse}
project=$(cd "$(dirname "$0")/.." && pwd)

if [[ $(getconf LONG_BIT) != 64 ]]; then
  echo "numba and onnxruntime need a 64-bit system. Install the 64-bit Raspberry Pi OS." >&2
  exit 1
fi

if python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
  python3 -m venv "$folder" || { echo "Run: sudo apt install python3-venv" >&2 && exit 1; }
  lite=(ai-edge-litert)
else
  # JetPack 4.6 has Python 3.6, which TensorRT needs, so that stays as it is.
  conda=$(command -v micromamba || command -v conda) || {
    echo "This system's Python is older than 3.10. Install Miniforge, and run this again." >&2
    exit 1
  }
  [[ -x $folder/bin/python ]] || "$conda" create --yes --prefix "$folder" -c conda-forge python=3.10 pip
  lite=(tflite-runtime 'numpy<2')  # LiteRT needs a newer glibc than the Nano has
fi

$tflite || lite=()
"$folder/bin/python" -m pip install --prefer-binary "$project" ${lite[@]+"${lite[@]}"}
echo "Compiling the kernels, which takes a few minutes on a small board."
"$folder/bin/edge-daemon" --demo --every 100000
echo "Installed. Add $folder/bin to PATH, plug in the board, and run: cellpulse doctor"
id -nG | grep -qw dialout || echo "For its port, first run: sudo usermod -aG dialout \$USER"
