from pathlib import Path

import pytest

from services.terminal.edits import edited_paths

PATCH = (
    "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n+*** Add File: no\n*** Delete File: /c\n*** End Patch"
)


def after(tool, event="PostToolUse", **given):
    return {"hook_event_name": event, "tool_name": tool, "tool_input": given}


@pytest.mark.parametrize(
    ("payload", "paths"),
    [
        (after("Write", file_path="/p/x/../a.py"), ["/p/a.py"]),
        (after("NotebookEdit", notebook_path="n.ipynb") | {"cwd": "/p/sub"}, ["/p/sub/n.ipynb"]),
        (after("apply_patch", command=PATCH), ["/p/a.py", "/p/b.py", "/c"]),
        (after("replace", "AfterTool", file_path="a.py"), ["/p/a.py"]),
        ({"hook_event_name": "tool.execute.after", "input": {"tool": "edit", "args": {"filePath": "a"}}}, ["/p/a"]),
        (after("replace", "AfterTool", file_path="a.py") | {"tool_response": {"error": {"type": "x"}}}, []),
        (after("Write", "PreToolUse", file_path="a.py"), []),
        (after("Read", file_path="a.py"), []),
        (after("Write", file_path="a\0b"), []),
    ],
)
def test_only_edits_that_happened_are_seen(payload, paths):
    assert edited_paths(payload, Path("/p")) == paths
