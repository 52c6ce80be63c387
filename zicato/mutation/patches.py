"""Applies a proposal's patches, either all or none, and checks that nothing else changed.

The message of each `Refused` goes back to the proposer.
"""

from __future__ import annotations

import json
import re
import tomllib
import warnings
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from zicato._util.text import name_some, one_line
from zicato.errors import ConfigError, suggest
from zicato.mutation.placeholders import template_problem
from zicato.mutation.point import Point, as_number, bounds, list_attribute
from zicato.mutation.proposal import Patch, Refused
from zicato.mutation.source_text import normal_line_ends
from zicato.mutation.spans.python_reading import unindented
from zicato.mutation.spans.python_writing import python_source
from zicato.mutation.surface import Surface
from zicato.source.diff import changed_paths
from zicato.source.snapshot import MAX_SOURCE_BYTES, Snapshot


def apply_patches(parent: Snapshot, patches: Sequence[Patch], surface: Surface) -> Snapshot:
    """Return the child snapshot, or raise `Refused` with a reason that a proposer can act on."""
    points = surface.points(parent)
    contents: dict[str, str] = {}
    for patch in patches:
        name = patch.mutation_id
        point = patchable_point(name, points, surface)
        if name in contents:
            raise Refused(f'the point "{name}" is patched twice.')
        contents[name] = _new_content(point, patch)
    for a, b in pairwise(sorted(contents, key=lambda n: (points[n].path, points[n].extent))):
        if _overlap(points[a], points[b]):
            raise Refused(f'"{a}" and "{b}" overlap. Patch one of them.')

    files = dict(parent.files)
    changed = [points[name] for name in contents if contents[name] != points[name].content]
    # Patching from the end of each file keeps the extents of the earlier points valid.
    for point in sorted(changed, key=lambda point: point.extent, reverse=True):
        files[point.path] = splice(files[point.path].decode(), point, contents[point.id])
    child = Snapshot(files)
    if not changed:
        raise Refused(
            "the patches change nothing. They repeat the present content of "
            f"{name_some(list(contents))}. Write a text that differs from it."
        )
    _verify(parent, child, contents, surface)
    return child


def patchable_point(name: str, points: Mapping[str, Point], surface: Surface) -> Point:
    """Return the point with this id, or raise `Refused` if there is none or it is forbidden."""
    if name not in points:
        allowed = [other for other, point in points.items() if not surface.why_forbidden(point)]
        raise Refused(f'there is no point "{one_line(name)}". {suggest(name, allowed)}')
    if reason := surface.why_forbidden(points[name]):
        raise Refused(f'the point "{name}" is {reason}.')
    return points[name]


def changed_outside_points(
    parent: Snapshot, child: Snapshot, patched: Collection[str], surface: Surface
) -> str:
    """Return the first file that changed outside the patched points, or the empty string."""
    for path in changed_paths(parent, child):
        try:
            outside = [
                _text_outside(side.files[path], path, patched, surface) for side in (parent, child)
            ]
        except (KeyError, ConfigError, UnicodeDecodeError):
            return path
        if outside[0] != outside[1]:
            return path
    return ""


def _text_outside(data: bytes, path: str, patched: Collection[str], surface: Surface) -> list[str]:
    """Return the pieces of a file that lie before, between and after the patched points."""
    text = data.decode()
    position = 0
    pieces = []
    for start, end in sorted(p.extent for p in surface.read(path, data).points if p.id in patched):
        pieces.append(text[position:start])
        position = max(position, end)
    return [*pieces, text[position:]]


def _overlap(a: Point, b: Point) -> bool:
    return a.path == b.path and a.extent[0] <= b.extent[1] and b.extent[0] <= a.extent[1]


def _new_content(point: Point, patch: Patch) -> str:
    """Return what `point.content` must be after the patch, or raise `Refused`."""
    old = as_number(point.content)
    if patch.new_content is not None:
        content = patch.new_content
    elif patch.new_enum is not None:
        if "enum" not in point.attributes:
            raise Refused(f'"{point.id}" has no enum. Use the op "replace".')
        content = patch.new_enum
    elif old is None:
        raise Refused(f'"{point.id}" does not hold a number. Use the op "replace".')
    else:
        number = patch.new_numeric or 0.0
        content = str(int(number) if isinstance(old, int) and number.is_integer() else number)
    if len(content) > MAX_SOURCE_BYTES:
        raise Refused(f'"{point.id}" would pass the limit of {MAX_SOURCE_BYTES:,} characters.')

    if point.is_number:
        if (new := as_number(content)) is None:
            raise Refused(f'"{point.id}" holds a number, and {one_line(content, 40)!r} is not one.')
        return point.content if new == old else str(new)
    if point.kind == "span":
        return unindented(content, point.form.syntax)
    if patch.op != "replace":
        content = point.content.replace(point.content.strip(), content, 1)  # This keeps the indent.
    content = normal_line_ends(content)
    needs_line_end = point.kind == "code" and content and not content.endswith("\n")
    return content + "\n" if needs_line_end else content


def splice(text: str, point: Point, content: str) -> bytes:
    """Return the file `text` with a point's content replaced, using the file's own line ends."""
    try:
        content.encode()
        source = _as_source(text, point, content)
    except UnicodeEncodeError:
        raise Refused(f'the text for "{point.id}" is not valid Unicode.') from None
    except ValueError as problem:
        raise Refused(f'"{point.id}" {problem}') from None
    if line_end := re.search(r"\r\n|\r|\n", text):
        source = source.replace("\n", line_end[0])
    return (text[: point.extent[0]] + source + text[point.extent[1] :]).encode()


def _as_source(text: str, point: Point, content: str) -> str:
    """Return content as it is written in the point's place. Parsers are imported when needed."""
    if point.form.syntax == "yaml":
        from zicato.mutation.spans.yaml_scalars import yaml_source

        return yaml_source(text, point, content)
    if point.form.syntax == "toml":
        from zicato.mutation.spans.toml_scalars import toml_source

        return toml_source(text, point, content)
    is_string = point.kind == "span" and not point.is_number
    return python_source(text, point, content) if is_string else content


def _verify(parent: Snapshot, child: Snapshot, wanted: Mapping[str, str], surface: Surface) -> None:
    """Raise `Refused` unless the child parses, keeps its markers and limits, and has `wanted`."""
    for path in changed_paths(parent, child):
        error = syntax_error(path, child.files[path])
        # A file that never parsed, such as a template with its own tags, need not parse now.
        if error and not syntax_error(path, parent.files[path]):
            raise Refused(f"{path} would no longer parse: {one_line(error)}")
    before = surface.points(parent)
    try:
        after = surface.points(child)
    except ConfigError as problem:
        raise Refused(f"after the patch, {problem.problems[0]}") from None
    for path in changed_paths(parent, child):
        markers = [surface.read(path, side.files[path]).markers for side in (parent, child)]
        if markers[0] != markers[1]:
            raise Refused(f"the markers of {path} would change. Keep each marker line as it is.")
    if lost := before.keys() - after.keys():
        raise Refused(
            f'"{min(lost)}" could no longer be found. Do not repeat or change the lines around it.'
        )
    for name, point in after.items():
        if name not in before or (name in wanted and point.content != wanted[name]):
            raise Refused(f'"{name}" would not hold exactly the new text.')
        if point.content != before[name].content:
            if reason := surface.why_forbidden(point):
                raise Refused(f'the patch changes "{name}", which is {reason}.')
            _check_limits(before[name], point.content)
    if path := changed_outside_points(parent, child, wanted, surface):
        raise Refused(f"{path} would change outside the patched points.")


def _check_limits(point: Point, content: str) -> None:
    """Raise `Refused` if `content` breaks a limit that the point's attributes set."""
    low, high = bounds(point)
    number = as_number(content)
    if "examples" not in point.attributes and number is not None and not low <= number <= high:
        raise Refused(f'"{point.id}" must stay between {low:g} and {high:g}.')
    choices = list_attribute(point, "enum")
    if choices and _number_or_text(content.strip()) not in map(_number_or_text, choices):
        raise Refused(f'"{point.id}" must be one of: {", ".join(choices)}.')
    if problem := template_problem(point, content):
        raise Refused(f'"{point.id}" {problem}')


def _number_or_text(text: str) -> float | str:
    return text if (number := as_number(text)) is None else number


def syntax_error(path: str, data: bytes) -> str:
    """Return why a file does not parse, or the empty string if it does or its type is unknown."""
    try:
        # A warning, such as one about an invalid escape, concerns only the harness's author.
        with warnings.catch_warnings(action="ignore"):
            _parse(path, data)
    except (MemoryError, RecursionError):
        return "nested too deeply"
    except Exception as error:  # Each parser has its own types of error.
        return str(error) or type(error).__name__
    return ""


def _parse(path: str, data: bytes) -> None:
    """Parse a file with the parser for its suffix, and let that parser's errors through."""
    text = data.decode("utf-8-sig")
    match PurePosixPath(path).suffix.lower():
        case ".py":  # Compiling bytes makes a coding line count, as it does in an import.
            compile(data, path, "exec", dont_inherit=True)
        case ".json":
            json.loads(text)
        case ".toml":
            tomllib.loads(text)
        case ".yaml" | ".yml":
            import yaml

            list(yaml.compose_all(text, Loader=yaml.SafeLoader))
        case ".j2" | ".jinja" | ".jinja2":
            import jinja2

            jinja2.Environment(autoescape=True).parse(text)
