"""Claude Code's sub-agents share its session id, and add an id of their own."""

SESSION = {"x-claude-code-session-id": "main"}


async def test_a_sub_agent_is_told_from_its_parent(start):
    rig = await start()
    for headers in (SESSION, SESSION | {"x-claude-code-agent-id": "child"}):
        await rig.agent(headers=headers).work()

    assert [(line["session"], line["parent_session"]) for line in rig.incidents] == [("main", None), ("child", "main")]
