import contextlib
import socket


@contextlib.contextmanager
def reserved_port():
    """A port for a server in another process, which may listen on it again and again.

    A port that was only found free can go to any other socket before the server starts. This one stays bound, so the
    kernel gives it to nobody, and does not listen, so a server that sets SO_REUSEADDR can.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
