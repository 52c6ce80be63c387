"""Work that every inner pytest session would repeat, done once for the process."""

import importlib
import importlib.metadata
import os
import pkgutil

OTHER_PLUGINS = [
    "hypothesispytest",
    "anyio",
    "pytest_cov",
    "timeout",
    "asyncio",
    "randomly",
    "rerunfailures",
    "langsmith_plugin",
]
"""These are slow to load, and come with the development tools only."""
WITHOUT_OTHER_PLUGINS = [f"-pno:{name}" for name in OTHER_PLUGINS]

_NOT_IMPORTABLE = ("zicato.__main__", "zicato.builder.mcp_server")
_IMPORTED_ON_DEMAND = [
    "encodings.unicode_escape",
    "encodings.utf_8_sig",
    "genai_prices.data",
    "genai_prices.decompose",
    "genai_prices.validation",
    "jinja2",
    "jsonschema",
    "numpy.random",
    "pdb",
    "pydantic.dataclasses",
    "rapidfuzz",
    "xdist.dsession",
    "xdist.workermanage",
    "yaml",
]


def load_pytest():
    """Run an empty session, since pytest warns of a plugin that it did not import itself."""
    import pytest

    os.environ.pop("PYTEST_ADDOPTS", None)
    quiet = "-oasyncio_default_fixture_loop_scope=function"
    pytest.main(["--collect-only", "-pno:cacheprovider", "-pno:langsmith_plugin", quiet])


def load_product():
    """Import all of zicato and of its plugin, and the libraries that they import on demand."""
    for package in map(importlib.import_module, ["zicato", "pytest_zicato"]):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if module.name not in _NOT_IMPORTABLE:
                importlib.import_module(module.name)
    for name in _IMPORTED_ON_DEMAND:
        importlib.import_module(name)


def prepare_product():
    """Compile the templates and build the pydantic models, which zicato does at their first use."""
    import pydantic

    from zicato.report.html import templating

    templating.compile_report()
    models = [pydantic.BaseModel]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("zicato."):
            model.model_rebuild()


def cache_package_metadata():
    """Parse each installed package's metadata once. pytest reads it all to find its plugins."""
    for name in ("entry_points", "files", "metadata"):
        _cache_property(importlib.metadata.PathDistribution, name)
    for package in importlib.metadata.distributions():
        if package.entry_points.select(group="pytest11"):
            _ = package.files, package.metadata


def _cache_property(kind, name):
    read = getattr(kind, name).fget
    known = {}

    def cached(package):
        path = str(package._path)
        if "site-packages" not in path:  # A test wrote it, and may change it.
            return read(package)
        if path not in known:
            known[path] = read(package)
        return known[path]

    setattr(kind, name, property(cached))
