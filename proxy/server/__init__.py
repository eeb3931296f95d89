"""Moves the bytes, and is the only place where the other packages are wired up.

app, hosts       send a request to our own routes or to the relay, unless its `Host` is a stranger's
relay            reads it, and has `inspection` make a guarded reply of it if it can
exchange         carries events to that reply, and its commands to `client`, `route` and `recorder`
route, upstream  the model server's side
services         what all requests share; `reload` keeps the settings current
serve, workers   run it all under uvicorn; `embedded` does so inside another program
"""
