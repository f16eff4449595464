#!/usr/bin/env bash
# Runs the tests that use torch on the oldest supported torchvision. Its environment is kept, since it is large.
source scripts/common.sh
environment=${OLDEST_VENV:-$root/build/oldest}
[ -d "$environment" ] || "$python" -m venv "$environment"
"$environment/bin/pip" install --quiet torch==2.9.1 torchvision==0.24.1 pytest pytest-xdist scikit-image timm tqdm deflate
PYTHONPATH=$root "$environment/bin/python" -m pytest -q --numprocesses 2 tests/plugin tests/with_torch "$@"
