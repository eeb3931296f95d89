"""loopbreak: a proxy between an agent harness and a model server that refuses looping tool calls.

    bytes -> server -> dialects -> conversation -> detect -> breaker -> dialects -> server -> bytes
                                                                 `-> watch

A request carries its whole conversation, so a verdict is a pure function of history, reply and policy.

- `server` relays bytes, and hands those of an inspected route to the rest.
- `dialects` read each API's history into a `Conversation`, and its reply into pieces. They also write edits back.
- `detect` says whether a call would continue a stretch in which nothing is learned. It knows no wire format.
- `breaker` reads its state from the history, holds or releases each frame of the reply, and words the refusal.
- `memory` keeps the little that a history cannot show, such as what a compaction erased. It is one more input.
- `watch` tells people and programs what happened, and takes their orders to stop or allow. It shares
  `server.services` with the requests, but a failure there never fails one.
- `replay` runs `detect` and `breaker` on saved conversations, and `demo` runs everything on a scripted model.

Only `server`, `watch`, `memory` and the commands do I/O. What is known about particular harnesses is data, in
`harnesses`. When nothing loops, the bytes that go out are the bytes that came in.
"""

__version__ = "0.1.0"
