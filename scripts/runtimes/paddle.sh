# paddle.utils.cpp_extension imports setuptools, which Paddle does not ask for.
install_into .envs/paddle --only-binary :all: paddlepaddle setuptools
[ -z "${LONG:-}" ] || install_into .envs/paddle-2.6 --only-binary :all: paddlepaddle==2.6.2 setuptools
