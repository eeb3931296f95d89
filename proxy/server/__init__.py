"""Moves the bytes.

`app` sends each request to our own routes or to `relay`, which passes it through, or hands it to `inspection` if the
route is guarded. There `exchange` decides how the reply ends, and each `attempt` asks the model once and takes its
reply through the gate to the `outlet`. `client` and `upstream` are the two sockets, `services` is what requests
share, `reload` keeps their settings current, and `serve` runs it all under uvicorn.
"""
