"""Which conversation a request belongs to, and what its history cannot show. Losing memory never fails a request.

A conversation is a chain of requests. Each leaves a link, which one later request may claim: a second claim makes
a second conversation.

    records                    what is kept, and who writes it
    request, index             what a request is known by, and the keys that lead to links
    chain, likeness, recall    the search for the link that a request follows
    history, transcript        the events to judge by, with what the harness has edited or erased put back
    folded                     the same for a harness that sends a fresh message at each step
    stopped                    which sub-agents were stopped, where their parent is not told
    resumption, tracker        the breaker for one request, and the link that it leaves
    service                    what all requests share: the list of conversations, orders, replies in flight
    released                   reads what version 0.1.0 left in Redis
    store, shared, kept        bytes by key: in this process, in Redis, and, for orders, on disk
    opening                    chooses among those stores
    connection, database       the connection to Redis, and a SQLite file in the state folder
"""
