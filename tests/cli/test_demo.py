from PIL import Image

from cudakit.cli import main


def test_it_draws_what_numpy_computes(device, tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path / "my picture.png")]) == 0
    printed = capsys.readouterr().out
    assert device.name in printed and "none of 614,400 pixels differ" in printed
    with Image.open(tmp_path / "my picture.png") as picture:
        assert picture.size == (960, 640) and len(picture.getcolors()) > 100


def test_with_no_gpu_it_says_so_in_one_line(run_python):
    program = "from cudakit.cli import main; raise SystemExit(main(['demo']))"
    done = run_python(program, check=False, CUDAKIT_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "CUDAKIT_DEVICE=cpu" in line


def test_with_no_host_compiler_it_gives_the_install_command(run_python):
    program = "from cudakit.cli import main; raise SystemExit(main(['demo']))"
    done = run_python(program, check=False, CUDAKIT_DEVICE="cpu", CUDAKIT_CXX="absent")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "apt install g++" in line
