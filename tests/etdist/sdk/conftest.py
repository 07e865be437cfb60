from tests.etdist.toolchain.conftest import build, call, launch, write  # noqa: F401
