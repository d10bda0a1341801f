import threading

from tessera_site.operations import turns


def follows(line):
    entered = threading.Event()

    def read():
        with line.taken():
            entered.set()

    threading.Thread(target=read, daemon=True).start()
    return entered


def test_a_read_waits_for_the_one_ahead(monkeypatch):
    monkeypatch.setattr(turns, "LONGEST_WAIT_SECONDS", 60)
    line = turns.Turns()
    with line.taken():
        entered = follows(line)
        assert not entered.wait(0.05)
    assert entered.wait(30)


def test_a_slow_read_is_overtaken():
    line = turns.Turns()
    with line.taken():
        assert follows(line).wait(30)
