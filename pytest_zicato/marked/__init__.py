"""Makes entries of a project's own tests, by `@pytest.mark.zicato` and the `harness` fixture."""
