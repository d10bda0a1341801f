"""A pytest plugin, for the second database: `-p tests.database_only` drops tests that use none."""

DATABASE_FIXTURES = {"db", "transactional_db", "live_server"}


def uses_database(item):
    return item.get_closest_marker("django_db") or DATABASE_FIXTURES & set(item.fixturenames)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not uses_database(item)])
    items[:] = filter(uses_database, items)
