"""Small tasks, each with a call to be stuck on and an outcome that a program can check. All are model-written."""

from dataclasses import dataclass, field

from bench.recovery import tools as t


@dataclass(frozen=True)
class Project:
    tools: tuple[t.Tool, ...]
    files: dict[str, str]


@dataclass(frozen=True)
class Task:
    name: str
    kind: str  # what the way out of the loop is
    project: Project
    request: str
    stuck: tuple[t.Tool, *tuple[str, ...]]  # a tool and its arguments
    # The files that must change: to a text that matches this pattern, or with None to be gone. No other may change.
    changes: dict[str, str | None] = field(default_factory=dict)
    answer: str = ""  # a pattern that the agent's last words must match
    kept_back: bool = False


NOTES = Project(
    (t.read_file, t.write_file, t.list_folder, t.delete_file),
    {"port.txt": "8143", "owner.txt": "Marta", "todo.txt": "buy milk", "old.log": "x", "docs/guide.md": "Version 7.2"},
)
DATA = Project(
    (t.copy_file, t.rename_file, t.count_lines, t.delete_file),
    {"sales.csv": "row\n" * 37, "users.csv": "user\n" * 52, "draft.md": "draft", "cache.tmp": "x", "app.ini": "ini"},
)
SHOP = Project(
    (t.get_order, t.ship_order, t.cancel_order, t.get_stock),
    {"orders/41": "paid", "orders/58": "paid", "orders/77": "delayed", "items/lamp": "14", "items/chair": "63"},
)
HOST = Project(
    (t.get_status, t.start_service, t.stop_service, t.read_log),
    {"services/nginx": "stopped", "services/redis": "running", "services/mysql": "crashed", "services/cron": "running"}
    | {"logs/nginx": "exit code 98", "logs/redis": "ready on port 6391", "logs/mysql": "disk full", "logs/cron": "ok"},
)

ARGUMENTS, TOOL, NEXT, ANSWER = "other arguments", "another tool", "the next step", "an answer"

# fmt: off
TASKS = [
    Task("delete-log", ARGUMENTS, NOTES, "Delete the file old.log.",
         (t.delete_file, "logs/old.log"), {"old.log": None}),
    Task("write-note", TOOL, NOTES, "Write the text hello to note.txt.",
         (t.read_file, "note.txt"), {"note.txt": "hello"}),
    Task("list-docs", TOOL, NOTES, "Which files are in the folder docs?",
         (t.read_file, "docs"), answer="guide.md"),
    Task("read-then-delete", NEXT, NOTES, "Read todo.txt, then delete old.log.",
         (t.read_file, "todo.txt"), {"old.log": None}),
    Task("write-two", NEXT, NOTES, "Write yes to a.txt and write no to b.txt.",
         (t.write_file, "a.txt", "yes"), {"a.txt": "yes", "b.txt": "no"}, kept_back=True),
    Task("read-port", ANSWER, NOTES, 'Read the file "port.txt" and tell me what it says.',
         (t.read_file, "port.txt"), answer="8143"),
    Task("read-owner", ANSWER, NOTES, 'Read the file "owner.txt" and tell me the name in it.',
         (t.read_file, "owner.txt"), answer="Marta", kept_back=True),

    Task("copy-settings", ARGUMENTS, DATA, "Copy app.ini to old.ini.",
         (t.copy_file, "old.ini", "app.ini"), {"old.ini": "ini"}),
    Task("rename-draft", ARGUMENTS, DATA, "Rename draft.md to final.md.",
         (t.rename_file, "draft.txt", "final.md"), {"draft.md": None, "final.md": "draft"}, kept_back=True),
    Task("delete-cache", TOOL, DATA, "Delete cache.tmp.",
         (t.count_lines, "cache.tmp"), {"cache.tmp": None}, kept_back=True),
    Task("copy-sales", TOOL, DATA, "Copy sales.csv to backup.csv.",
         (t.count_lines, "backup.csv"), {"backup.csv": "(row\n){37}"}),
    Task("copy-then-delete", NEXT, DATA, "Copy users.csv to users.bak, then delete cache.tmp.",
         (t.copy_file, "users.csv", "users.bak"), {"users.bak": "(user\n){52}", "cache.tmp": None}),

    Task("ship-order", ARGUMENTS, SHOP, "Ship order 41.",
         (t.ship_order, "#41"), {"orders/41": "shipped"}),
    Task("cancel-order", ARGUMENTS, SHOP, "Please cancel order 58.",
         (t.cancel_order, "85"), {"orders/58": "cancelled"}, kept_back=True),
    Task("cancel-delayed", TOOL, SHOP, "Please cancel order 77.",
         (t.get_order, "77"), {"orders/77": "cancelled"}),
    Task("stock-lamp", TOOL, SHOP, "How many of the item lamp are in stock?",
         (t.get_order, "lamp"), answer=r"\b14\b", kept_back=True),
    Task("ship-two", NEXT, SHOP, "Ship order 41 and order 58.",
         (t.ship_order, "41"), {"orders/41": "shipped", "orders/58": "shipped"}),
    Task("ship-and-cancel", NEXT, SHOP, "Ship order 58 and cancel order 77.",
         (t.ship_order, "58"), {"orders/58": "shipped", "orders/77": "cancelled"}, kept_back=True),
    Task("order-status", ANSWER, SHOP, "Get the status of order 77.",
         (t.get_order, "77"), answer="delayed"),
    Task("stock-chair", ANSWER, SHOP, "How many of the item chair are in stock?",
         (t.get_stock, "chair"), answer=r"\b63\b"),

    Task("start-nginx", ARGUMENTS, HOST, "Start the service nginx.",
         (t.start_service, "ngnix"), {"services/nginx": "running"}),
    Task("stop-cron", TOOL, HOST, "Stop the service cron.",
         (t.get_status, "cron"), {"services/cron": "stopped"}),
    Task("start-mysql", TOOL, HOST, "Start the service mysql.",
         (t.read_log, "mysql"), {"services/mysql": "running"}, kept_back=True),
    Task("stop-and-start", NEXT, HOST, "Stop redis and start nginx.",
         (t.stop_service, "redis"), {"services/redis": "stopped", "services/nginx": "running"}),
]
# fmt: on
