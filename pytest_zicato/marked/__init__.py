"""A repo's own tests as entries: `@pytest.mark.zicato` and the `harness` fixture."""
