import pytest

from tests.support.judging import verdict
from tests.support.rig import Recording


@pytest.fixture
async def judge():
    """A model server that sees a loop, until its `script` is changed."""
    model = Recording(verdict("loop"))
    async with model.serving() as model.url:
        yield model
