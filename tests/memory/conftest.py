import pytest


@pytest.fixture(params=["local", "redis"])
def memory(request):
    return request.getfixturevalue("redis").url if request.param == "redis" else "local"


@pytest.fixture
def proxy(memory, watched):
    """Like `watched`, once with Redis and once without. Its rig has `order(verb, id)`."""

    async def proxy(*script, **settings):
        rig = await watched(*script, **{"memory": memory} | settings)

        async def order(verb, id):
            assert (await rig.api.post(f"conversations/{id}/{verb}")).status_code == 200

        async def only():
            (listed,) = await rig.listed()
            return listed["id"]

        rig.order, rig.only = order, only
        return rig

    return proxy
