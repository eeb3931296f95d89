import asyncio
import shutil
import threading

import pytest

from proxy.memory.database import Database

SCHEMA = "CREATE TABLE IF NOT EXISTS notes (text)"


def add(database, text):
    return database.write(lambda sql: sql.execute("INSERT INTO notes VALUES (?)", [text]))


async def notes(database, **options):
    return await database.read(lambda sql: [text for (text,) in sql.execute("SELECT * FROM notes")], None, **options)


async def test_writes_that_nobody_awaits_outlive_a_restart_and_only_their_owner_can_read_them(tmp_path):
    database = Database(tmp_path / "state", "test", SCHEMA)
    add(database, "kept")
    assert await notes(database) == ["kept"]
    assert {path.stat().st_mode & 0o077 for path in [tmp_path / "state", *(tmp_path / "state").iterdir()]} == {0}
    add(database, "too")
    await database.close()
    again = Database(tmp_path / "state", "test", SCHEMA)
    assert (await notes(again), again.problem) == (["kept", "too"], None)
    await again.close()


async def test_several_that_start_at_once_share_one_file(tmp_path):
    def count(sql):
        sql.execute("INSERT INTO notes VALUES (?)", sql.execute("SELECT count(*) FROM notes").fetchone())

    databases = [Database(tmp_path, "test", SCHEMA) for _ in range(6)]
    assert all(await asyncio.gather(*(database.write(count) for _ in range(10) for database in databases)))
    assert await notes(databases[0]) == list(range(60))
    await asyncio.gather(*(database.close() for database in databases))


@pytest.mark.parametrize(("taken", "cause"), [("state", "File exists"), ("state/test.sqlite3", "not a database")])
async def test_a_file_that_cannot_be_opened_is_left_alone_and_memory_stands_in(tmp_path, taken, cause):
    (tmp_path / taken).parent.mkdir(exist_ok=True)
    (tmp_path / taken).write_text("somebody else's " * 100)
    database = Database(tmp_path / "state", "test", SCHEMA)
    await add(database, "for now")
    assert await notes(database) == ["for now"]
    assert cause in database.problem
    assert (tmp_path / taken).read_text() == "somebody else's " * 100
    await database.close()


async def test_a_full_disk_is_remembered_after_it_has_room_again(tmp_path):
    database = Database(tmp_path, "test", f"{SCHEMA}; PRAGMA max_page_count = 10")
    assert [await add(database, text) for text in ("x" * 100_000, "small")] == [False, True]
    assert await notes(database) == ["small"]
    assert database.problem.startswith("1 write to")
    assert "disk is full" in database.problem
    await database.close()


async def test_a_deleted_folder_is_made_again(tmp_path):
    database = Database(tmp_path / "state", "test", SCHEMA)
    await add(database, "old")
    shutil.rmtree(tmp_path / "state")
    await add(database, "new")
    other = Database(tmp_path / "state", "test", SCHEMA)
    assert await notes(other) == ["new"]
    await asyncio.gather(database.close(), other.close())


async def test_a_hung_disk_holds_up_no_reader_and_no_more_than_so_many_writes():
    database, disk = Database(None, "test", SCHEMA), threading.Event()
    database.write(lambda sql: disk.wait())
    writes = [add(database, number) for number in range(1000)]
    assert await notes(database, seconds=0.01) is None
    assert await writes[-1] is False
    disk.set()
    assert len(await notes(database)) == 999
    assert "have not finished" in database.problem
    await database.close()
