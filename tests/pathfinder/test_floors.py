"""The floors and feature gates, and the other files that must agree with them."""

import re
import tomllib
from pathlib import Path

import pytest

from cudakit.pathfinder import VersionError
from cudakit.pathfinder._catalogue import LIBRARIES, MAJORS
from cudakit.pathfinder._floors import FEATURES, FLOORS, TITLES, dotted, require, require_floor, supports

ROOT = Path(__file__).parents[2]


def table_after(heading):
    section = (
        (ROOT / "docs/reference/versions.md").read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    )
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return sorted(rows[1:])


@pytest.mark.parametrize("major", MAJORS)
def test_the_extras_ask_for_the_floors(major):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    ranges = dict(requirement.split(">=") for requirement in extras[f"cu{major}"])
    expected = dict.fromkeys(ranges, FLOORS["nvrtc"][major])  # The headers go with NVRTC.
    expected |= {
        LIBRARIES[name].package.wheels[major]: FLOORS[name][major] for name in FLOORS if name != "driver"
    }
    assert ranges == {wheel: f"{dotted(floor)},<{major + 1}" for wheel, floor in expected.items()}


def test_the_floor_is_what_gets_tested():
    pins = dict(re.findall(r"^(\S+)==(\S+)\.\*$", (ROOT / "tests/floor-requirements.txt").read_text(), re.M))
    for name in ("nvrtc", "nvJitLink"):
        assert pins[LIBRARIES[name].package.wheels[12]] == dotted(FLOORS[name][12])


def test_the_docs_list_the_floors():
    expected = [[TITLES[name], dotted(floors[12]), dotted(floors[13])] for name, floors in FLOORS.items()]
    assert table_after("Supported versions") == sorted(expected)


def test_the_docs_list_the_features():
    expected = [
        [name, f"{TITLES.get(owner, owner)} {dotted(needed)}"] for name, (owner, needed) in FEATURES.items()
    ]
    assert table_after("Features that need more") == sorted(expected)


@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_opens_at_its_version(feature):
    major, minor = FEATURES[feature][1]
    older = (major, minor - 1) if minor else (major - 1, 9)
    require(feature, major * 1000 + minor * 10)
    assert supports(feature, (major, minor)) and not supports(feature, older)
    with pytest.raises(VersionError, match=f"{major}.{minor} or later, and this one is {dotted(older)}"):
        require(feature, older)


def test_too_old_a_library_gives_both_versions_and_the_command():
    with pytest.raises(VersionError) as caught:
        require_floor("nvrtc", (12, 1))
    assert str(caught.value) == (
        "cudakit needs NVRTC 12.4 or later, and this one is 12.1. "
        'Install it with: pip install --upgrade "nvidia-cuda-nvrtc-cu12>=12.4,<13"'
    )


def test_a_driver_of_any_later_major_passes_and_an_earlier_one_fails():
    require_floor("driver", 14000)
    with pytest.raises(VersionError, match=r"CUDA 12\.4 or later, and this one is 11\.8"):
        require_floor("driver", 11080)
