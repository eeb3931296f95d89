import asyncio
import itertools
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from browser_use import Agent, Browser, ChatOpenAI

NAMES = itertools.product(["ash", "birch", "cedar", "elm", "fir"], ["lane", "road", "street", "way"])


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/next":
            return self.send_error(404)
        print("RAN")
        text = " ".join(next(NAMES)) if sys.argv[1] == "paging" else "Nothing here"
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        return self.wfile.write(f"<p>{text}</p><a href='/next'>Next</a>".encode())


async def main():
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8765), Page).serve_forever, daemon=True).start()
    browser = Browser(
        executable_path=shutil.which("chromium"), headless=True, chromium_sandbox=False, enable_default_extensions=False
    )
    agent = Agent("Find the settings.", ChatOpenAI("mock"), browser=browser, use_judge=False)
    history = await agent.run(max_steps=16)
    print("ANSWER", history.final_result(), *filter(None, history.errors()[-1:]))


asyncio.run(main())
