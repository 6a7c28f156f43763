from cudakit.cli import main
from cudakit.core import Program


def test_it_shows_and_clears_the_default_cache(tmp_path, monkeypatch, capsys):
    def output(*arguments):
        assert main(["cache", *arguments]) == 0
        return capsys.readouterr().out

    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path))
    (tmp_path / "mine.txt").write_text("not the cache's")
    assert "Removed 0 entries" in output("clear")
    Program("__global__ void k() {}", "c++", {"arch": "sm_80"}).compile("ptx")
    assert str(tmp_path) in output() and "Entries: 1\n" in output("show")
    assert "Removed 1 entry" in output("clear")
    monkeypatch.setenv("CUDAKIT_CACHE", "0")
    assert "Entries: 0\n" in output() and "off" in output()
    assert (tmp_path / "mine.txt").exists()
