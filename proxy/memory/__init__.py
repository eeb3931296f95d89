"""The little that a history cannot show. Losing it never fails a request.

`store` and `shared` keep bytes by key, in this process or, through `connection`, in Redis. `records` says what is
kept. `landmarks` and `recall` find the conversation that a request belongs to, and `visit` notes what became of it.
"""
