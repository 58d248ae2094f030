"""Makes a project's copy of the addon call cases/probe.gd as it runs."""

import re

CALL = 'preload("res://cases/probe.gd").reach()'
NO_STATEMENT = re.compile(r"\t+(#|@|else\b|elif\b|[gs]et\b.*:$)")
LITERAL = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#.*""")


def probe_each_statement(script):
    """In its top-level functions. It relies on gdformat's layout, and on there being no `match`."""
    lines, depth, is_inside = [], 0, False
    for line in script.read_text("utf-8").splitlines():
        indent = line[: len(line) - len(line.lstrip("\t"))]
        if depth == 0 and line and not indent:
            is_inside = line.startswith(("func ", "static func "))
        elif depth == 0 and line and is_inside and not NO_STATEMENT.match(line):
            lines.append(indent + CALL)
        lines.append(line)
        code = LITERAL.sub("", line)
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
    script.write_text("\n".join(lines) + "\n", "utf-8")
