install_into .envs/jax --only-binary :all: jax
# The last release for Python 3.10, with XLA FFI API 0.1.
[ -z "${LONG:-}" ] || install_into .envs/jax-0.6 --only-binary :all: jax==0.6.2
