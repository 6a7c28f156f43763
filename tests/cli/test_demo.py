import pytest
from PIL import Image

from cudakit.cli import main


def test_it_draws_what_numpy_computes(device, tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path / "my picture.png")]) == 0
    printed = capsys.readouterr().out
    assert device.name in printed and "none of 614,400 pixels differ" in printed
    with Image.open(tmp_path / "my picture.png") as picture:
        assert picture.size == (960, 640) and len(picture.getcolors()) > 100


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"CUDAKIT_DEVICE": None, "CUDA_VISIBLE_DEVICES": ""}, "CUDAKIT_DEVICE=cpu"),
        ({"CUDAKIT_DEVICE": "cpu", "CUDAKIT_CXX": "absent"}, "apt install g++"),
        pytest.param({"CUDAKIT_TOOLKIT": "11"}, "must be 12, 13 or", marks=pytest.mark.gpu),
    ],
)
def test_what_stops_it_is_said_in_one_line(run_python, variables, remedy):
    program = "from cudakit.cli import main; raise SystemExit(main(['demo']))"
    done = run_python(program, check=False, **variables)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("cudakit demo: ") and remedy in line
