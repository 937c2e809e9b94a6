install_into .envs/litert --only-binary :all: ai-edge-litert
# tflite-runtime's last release has no wheel for a Python after 3.11, and needs NumPy 1.
[ -z "${LONG:-}" ] || install_into .envs/tflite-runtime --only-binary :all: tflite-runtime==2.14.0 'numpy<2'
[ -z "${LONG:-}" ] || download_wheel mediapipe==0.10.21
