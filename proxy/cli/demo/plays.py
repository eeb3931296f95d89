"""What the agents of `loopbreak demo --watch` do: some work, and some loop, each in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass

# What the model says, the command that it calls, and the command's result.
Move = tuple[str, str, str]


@dataclass(frozen=True)
class Play:
    model: str
    task: str
    moves: Sequence[Move]
    loop: Sequence[Move] = ()  # after the moves, without end
    answer: str = ""  # after the moves, if there is no loop
    seconds: float = 1  # for each reply

    def move(self, step: int) -> Move | None:
        if step < len(self.moves):
            return self.moves[step]
        return self.loop[(step - len(self.moves)) % len(self.loop)] if self.loop else None


_NO_MODULE = "Error: Cannot find module 'esbuild'\nRequire stack:\n- /app/node_modules/vite/dist/node/cli.js"
_PACKAGE = '{\n  "name": "storefront",\n  "scripts": {"build": "vite build"},\n  "engines": {"node": ">=20"}\n}'
_BUILD = Play(
    "demo-coder-30b",
    "The storefront build fails in CI. Fix it.",
    [
        ("I'll look at the project first.", "ls", "Dockerfile  package.json  src  vite.config.ts"),
        ("How is it built?", "cat package.json", _PACKAGE),
        ("What changed lately?", "git log --oneline -2", "9d1c2e7 Slim the image\n41b0a55 Add the cart page"),
        ("The image changed.", "cat Dockerfile", "FROM node:20-slim\nENV NODE_ENV=production\nRUN npm ci"),
        ("Check the Node version.", "node --version", "v20.11.1"),
    ],
    loop=[
        ("Let me run the build.", "npm run build", _NO_MODULE),
        ("A module is missing.", "npm install", "up to date, audited 212 packages"),
        ("It may be the cache.", "npm cache verify", "Cache verified and compressed (~/.npm/_cacache)"),
    ],
    seconds=0.6,
)
_DATABASE = Play(
    "demo-chat-8b",
    "The app cannot reach its database. Find out why.",
    [
        ("The log should say.", "tail -1 app.log", "OperationalError: could not translate host name 'db'"),
        ("Where are the settings?", "ls config", "app.yaml  logging.yaml"),
    ],
    loop=[("Let me read the database settings.", "cat config/db.yaml", "cat: config/db.yaml: No such file")],
)
_GUESSES = ("rate_limit", "rateLimit", "RateLimiter", "throttle", "max_requests", "quota", "token_bucket")
_SEARCH = Play(
    "demo-observed-4b",
    "Where is the rate limit set?",
    [
        ("First, the layout.", "ls src", "api  billing  gateway  main.py"),
        ("It may be in the gateway.", "ls src/gateway", "__init__.py  auth.py  routes.py"),
        ("The routes may name it.", "head -1 src/gateway/routes.py", "from vendor.edge import guard"),
    ],
    loop=[("I'll try another name.", f"grep -rn {guess} src", "") for guess in _GUESSES],
    seconds=1.2,
)


def _mend(name: str, wrong: str, right: str, failure: str, left: int) -> list[Move]:
    return [
        ("", "pytest -q -x", f"FAILED tests/test_{name}.py: {failure}\n1 failed, {48 - 6 * left} passed"),
        (f"The fault is in {name}.py.", f"grep -n '{wrong}' shop/{name}.py", f"{10 + 7 * left}:    return {wrong}"),
        ("That needs the new name.", f"sed -i 's/{wrong}/{right}/' shop/{name}.py", ""),
    ]


_TESTS = Play(
    "demo-coder-30b",
    "Move the shop to pydantic 2, and get the tests to pass.",
    [
        ("Upgrade first.", "pip install -U pydantic", "Successfully installed pydantic-2.9.2"),
        *_mend("cart", "cart.dict()", "cart.model_dump()", "dict is deprecated", 5),
        *_mend("orders", "Order.parse_obj", "Order.model_validate", "parse_obj is deprecated", 4),
        *_mend("users", "user.copy()", "user.model_copy()", "copy is deprecated", 3),
        *_mend("export", "row.json()", "row.model_dump_json()", "json is deprecated", 2),
        *_mend("spec", "Item.schema()", "Item.model_json_schema()", "schema is deprecated", 1),
        ("That should be all.", "pytest -q -x", "49 passed"),
    ],
    answer="The shop is on pydantic 2, and all 49 tests pass.",
    seconds=1.5,
)
_POLLING = Play(
    "demo-chat-8b",
    "Reindex the catalogue, and tell me when it is done.",
    [
        ("Start the job.", "search-admin reindex catalogue", "Started job 7141"),
        *[("", "sleep 30; search-admin status 7141", f"running: {3 * done}% done") for done in range(1, 34)],
        ("", "sleep 30; search-admin status 7141", "finished: 182,400 documents indexed"),
    ],
    answer="The catalogue is reindexed: 182,400 documents.",
    seconds=2,
)
_QUESTION = Play(
    "demo-coder-30b",
    "Which licence does this project have?",
    [("", "ls", "LICENSE  README.md  shop  tests"), ("", "head -1 LICENSE", "MIT License")],
    answer="It is under the MIT licence.",
)

PLAYS = (_QUESTION, _POLLING, _TESTS, _SEARCH, _DATABASE, _BUILD)
