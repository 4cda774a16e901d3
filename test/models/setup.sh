# Sourced by the suites that build the whole models.
# shellcheck shell=bash
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/setup.sh"

need_models() {
  need_packages libgl1 # Ultralytics imports OpenCV, which links it.
  need_python "$root/test/models/requirements.txt"
  # uv cannot read this one's metadata, and pip would take minutes over the others.
  pip install --quiet --disable-pip-version-check --no-deps deform_conv2d_onnx_exporter==1.2.0
  # No network, and no change to the user's own Ultralytics settings.
  export YOLO_OFFLINE=1 YOLO_VERBOSE=0 YOLO_CONFIG_DIR=$root/build HF_HUB_OFFLINE=1
}
